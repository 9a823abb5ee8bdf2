"""Processes with known latents, and experiments that try to recover them. All data made here is simulated."""
