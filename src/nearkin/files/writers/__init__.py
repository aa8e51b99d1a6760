"""One writer for each format. Each takes a table in batches."""
