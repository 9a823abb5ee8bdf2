# TDRL on CartPole's pictures: the same networks, with no regimes.
extends: cartpole
model:
  prior: {kind: transition, width: 32}
