"""Each module here has a function `cases()` that yields `harness.Case` objects."""
