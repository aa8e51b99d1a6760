"""Models that take tables as they come: column kinds, encoding, tuning and explanations."""
