# Eq. 10 against its ablations and the baselines, on the process that meets the paper's assumptions.
# The settings were chosen on seed 0, which is not among the seeds here.
seeds: [1, 2, 3, 4, 5]
lead_of: interlatent
scenarios:
  nonstationary, 1 missing:
    overrides: [process.kind=gated, process.missing=1]
    methods: &methods
      [interlatent, interlatent-no-f, interlatent-no-g, given-support,
       tdrl, caring, leap, slow-vae, ivae, beta-vae, fastica]
  nonstationary, 2 missing:
    overrides: [process.kind=gated, process.missing=2]
    methods: *methods
  nonstationary, 3 missing:
    overrides: [process.kind=gated, process.missing=3]
    methods: *methods
  stationary, 1 missing:
    overrides: [process.kind=gated, process.missing=1, process.stationary=true]
    methods: *methods
  stationary, 2 missing:
    overrides: [process.kind=gated, process.missing=2, process.stationary=true]
    methods: *methods
  stationary, 3 missing:
    overrides: [process.kind=gated, process.missing=3, process.stationary=true]
    methods: *methods
