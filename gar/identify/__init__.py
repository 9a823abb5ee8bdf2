"""Experiments on series whose true latents are known."""
