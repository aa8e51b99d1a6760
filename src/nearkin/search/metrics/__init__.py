"""Every metric: its names and traits, its formula, and what it learns from the rows."""
