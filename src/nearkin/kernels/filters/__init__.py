"""Compact codes, and the tiles that rule rows out from them."""
