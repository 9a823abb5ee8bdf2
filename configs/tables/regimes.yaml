# The processes that switch between regimes.
# The settings were chosen on seed 0 and on seeds from 100, which are not among the seeds here.
seeds: [1, 2, 3, 4, 5]
scenarios:
  CartPole: {methods: [cartpole, cartpole-tdrl, cartpole-states]}
  NCTRL A: {methods: [nctrl-a], seeds: &ten [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}
  NCTRL B: {methods: [nctrl-b], seeds: *ten}
