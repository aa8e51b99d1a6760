"""Scoring table models on held-out rows."""
