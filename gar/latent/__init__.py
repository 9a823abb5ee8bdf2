"""The method: an encoder, a prior, a decoder and their penalties. None of it knows video.

Start at ``InterLatent.loss`` in ``interlatent``, and go on to ``priors``.

Shapes throughout: B sequences, T steps and N blocks, each with D observed numbers and L latent
components. A block is one actor, and a plain series has a single block. Equation numbers are those
of the InterLatent paper (Li et al., ICLR 2025).
"""
