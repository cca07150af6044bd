"""The store, the views derived from it, and its invariants."""
