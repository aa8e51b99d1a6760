"""The model file: its container, one schema for each kind, and the migration of earlier files."""
