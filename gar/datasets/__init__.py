"""Volleyball, Collective Activity, a user's own clips, ready-made features and a simulation; and the feature cache."""
