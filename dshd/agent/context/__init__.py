"""What the model is told, and keeping it within the context window."""
