"""From neighbourhoods to votes and scores, without scikit-learn."""
