"""The scikit-learn classes, over one neighbourhood and one vote."""
