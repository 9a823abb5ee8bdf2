"""Experiments on series whose true latents are known. Start at ``identify`` in ``experiment``.

Shapes: B sequences of T steps, with K observed values, N true latents, L found ones and R regimes.
A model sees a series as a single block, ``[B, T, 1, K]``.
"""
