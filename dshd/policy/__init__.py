"""Rule files, shell analysis and decisions."""
