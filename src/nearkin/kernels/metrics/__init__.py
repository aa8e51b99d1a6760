"""The exact formulas, and the stages that prepare rows for them."""
