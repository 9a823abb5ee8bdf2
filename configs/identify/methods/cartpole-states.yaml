# A check that CartPole's data holds its regimes.
# The hidden Markov model of the cartpole preset is fitted to the true position and angle.
extends: cartpole
process: {kind: cartpole-states}
model: {layers: 0}
