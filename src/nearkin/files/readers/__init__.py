"""One reader for each format. Each yields batches of cells with their lines."""
