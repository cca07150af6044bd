"""Events, messages, chunks and API bodies: types only."""
