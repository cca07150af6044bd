"""What a person is told, in the same words by every way in. It does no I/O."""
