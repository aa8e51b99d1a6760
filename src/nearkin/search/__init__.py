"""Exact search: the index, its metrics and its methods."""
