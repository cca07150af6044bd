"""The web page: its files, the gateway that serves it, and the same timeline as one file."""
