"""What each column means: one class for each kind, which recognises, reads and describes it."""
