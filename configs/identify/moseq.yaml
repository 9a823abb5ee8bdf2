# Find regimes in your own series, such as MoSeq's component scores.
# Give the series with --data, and set model.prior.regimes to as many regimes as you expect.
extends: nctrl-a
model:
  layers: 2
  noise: [0.05, 0.01]
  prior: {regimes: 10, width: 16}
train: {steps: 2500, batch: 16, window: 32, restarts: 2, repair: false}
