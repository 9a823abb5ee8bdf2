"""From actors to the scores of activities."""
