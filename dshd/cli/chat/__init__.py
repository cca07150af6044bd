"""The terminal chat. What is finished goes to the terminal's own scrollback, once."""
