"""The straight edges in an image, among which are the lines of a court."""

import cv2
import numpy as np

SHORTEST_EDGE = 14.0
"""Pixels, in an image with the area of 960 by 540. Shorter edges are mostly people and letters."""

MOST_EDGES = 300


def find_edges(grey: np.ndarray) -> np.ndarray:
    """Return the two ends ``[E, 2, 2]`` of the longest straight edges in ``grey [H, W]``.

    Example:
        >>> floor = np.zeros((100, 200), np.uint8)
        >>> floor[60:] = 200
        >>> find_edges(floor)[..., 1].round(-1).tolist()
        [[60.0, 60.0]]
    """
    found, *_ = cv2.createLineSegmentDetector().detect(grey)
    if found is None:
        return np.zeros((0, 2, 2))
    edges = found.reshape(-1, 2, 2).astype(float)
    lengths = edge_lengths(edges)
    longest = np.argsort(-lengths, kind="stable")[:MOST_EDGES]
    return edges[longest[lengths[longest] >= SHORTEST_EDGE]]


def edge_lengths(edges: np.ndarray) -> np.ndarray:
    """Return the lengths ``[...]`` of ``edges [..., 2, 2]``."""
    return np.linalg.norm(edges[..., 1, :] - edges[..., 0, :], axis=-1)
