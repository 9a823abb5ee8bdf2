"""Simulated matches: stick figures whose activity shows in pose, motion and position."""
