"""Where a table lies in a grid of cells: its header, and which rows are data."""
