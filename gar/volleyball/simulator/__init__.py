"""The simulator: matches in three dimensions, and what a camera and a tracker make of them."""
