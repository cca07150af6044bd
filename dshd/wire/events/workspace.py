"""Files moving between the host and the sandbox."""
