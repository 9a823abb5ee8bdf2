"""Temporal latent models: an encoder, a prior, a decoder and penalties. Nothing here knows about video.

Shapes throughout: B sequences, T steps, N blocks (the actors; 1 for a plain series), D observed numbers and L latent
components in a block. Equation numbers are those of the InterLatent paper (Li et al., ICLR 2025).
"""
