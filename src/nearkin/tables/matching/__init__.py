"""Find similar rows in a table that has no target."""
