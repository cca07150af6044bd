"""A turn's work on its way out: write rules, tests, landing and what is held."""
