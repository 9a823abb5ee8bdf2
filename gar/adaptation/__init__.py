"""``gar adapt``: learn from corrected rallies, and measure on others whether that helped."""
