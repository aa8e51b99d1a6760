"""From the values of columns to the vectors that are searched."""
