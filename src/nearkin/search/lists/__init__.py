"""The search at a stated recall: rows in clusters, of which each query reads only the nearest."""
