"""Loops for votes and for learning a table's distance."""
