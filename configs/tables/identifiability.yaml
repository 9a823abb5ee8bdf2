# The table of identifiability results in docs/results.md.
# The settings were chosen on seed 0, which is not among the seeds here.
seeds: [1, 2, 3]
scenarios:
  nonstationary, 1 missing:
    overrides: [process.missing=1]
    methods:
      [intermittent, fastica, beta-vae, ivae, slow-vae, leap, tdrl, caring,
       interlatent, interlatent-no-f, interlatent-no-g, given-support]
  nonstationary, 2 missing: {overrides: [process.missing=2], methods: &main [intermittent, fastica]}
  nonstationary, 3 missing: {overrides: [process.missing=3], methods: *main}
  stationary, 1 missing:
    overrides: [process.missing=1, process.stationary=true]
    methods:
      [intermittent, fastica, beta-vae, ivae, slow-vae, leap, tdrl, caring,
       interlatent, given-support]
  stationary, 2 missing: {overrides: [process.missing=2, process.stationary=true], methods: *main}
  stationary, 3 missing: {overrides: [process.missing=3, process.stationary=true], methods: *main}
  smooth mixing: {overrides: [process.activation=tanh], methods: *main}
  noisy mixing: {overrides: [process.noise=0.05], methods: *main}
  deep mixing: {overrides: [process.layers=5], methods: [intermittent-deep, fastica]}
  K = 10 > N = 5: {overrides: [process.observed=10], methods: *main}
  NCTRL A: {methods: [nctrl-a, nctrl-paper]}
  NCTRL B: {methods: [nctrl-b]}
  NCTRL, released style: {methods: [nctrl-released]}
