"""Ways to visit rows, and the one collector that they all feed."""
