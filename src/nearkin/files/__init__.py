"""Reading users' tables; saving and loading models."""
