"""Compiled loops. No other package imports Numba."""
