"""From frames to actors: detect people, pick the players, track them and describe them.

Boxes are ``x1 y1 x2 y2`` as fractions of the picture's width and height, and ``aspect`` is its width over its height.
"""
