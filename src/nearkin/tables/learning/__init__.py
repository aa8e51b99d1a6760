"""Learn a distance and a vote from the target."""
