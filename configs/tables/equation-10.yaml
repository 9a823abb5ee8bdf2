# Eq. 10 against its ablations and the baselines, on the gated process.
# The settings were chosen by --search on seed 0, which is not among the seeds here. A method that
# has none here kept its preset's.
seeds: [1, 2, 3, 4, 5]
lead_of: interlatent
settings:
  interlatent: &beta [model.weights.beta=0.007]
  interlatent-no-f: [model.weights.beta=0.007, model.weights.decoder=0.001]
  interlatent-no-g: *beta
  given-support: *beta
  tdrl: *beta
  ivae: *beta
scenarios:
  nonstationary, 1 missing:
    overrides: [process.kind=gated, train.steps=4000, process.missing=1]
    methods: &methods
      [interlatent, interlatent-no-f, interlatent-no-g, given-support,
       tdrl, caring, leap, slow-vae, ivae, beta-vae]
  nonstationary, 2 missing:
    overrides: [process.kind=gated, train.steps=4000, process.missing=2]
    methods: *methods
  nonstationary, 3 missing:
    overrides: [process.kind=gated, train.steps=4000, process.missing=3]
    methods: *methods
  stationary, 1 missing:
    overrides: [process.kind=gated, train.steps=4000, process.missing=1, process.stationary=true]
    methods: *methods
  stationary, 2 missing:
    overrides: [process.kind=gated, train.steps=4000, process.missing=2, process.stationary=true]
    methods: *methods
  stationary, 3 missing:
    overrides: [process.kind=gated, train.steps=4000, process.missing=3, process.stationary=true]
    methods: *methods
