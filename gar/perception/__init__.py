"""From pixels to actors: people, their tracks and the ball."""
