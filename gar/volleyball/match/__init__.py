"""A whole match: its score, what coaches look at, and DataVolley files."""
