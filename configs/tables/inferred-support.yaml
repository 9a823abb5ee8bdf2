# InterLatent with an inferred support, in the paper's six scenarios.
# The settings were chosen on seeds 0, 100 and 101, which are not among the seeds here.
seeds: [1, 2, 3, 4, 5]
scenarios:
  nonstationary, 1 missing:
    overrides: [process.missing=1]
    methods: &methods [interlatent-inferred, fastica]
  nonstationary, 2 missing:
    overrides: [process.missing=2]
    methods: *methods
  nonstationary, 3 missing:
    overrides: [process.missing=3]
    methods: *methods
  stationary, 1 missing:
    overrides: [process.missing=1, process.stationary=true]
    methods: *methods
  stationary, 2 missing:
    overrides: [process.missing=2, process.stationary=true]
    methods: *methods
  stationary, 3 missing:
    overrides: [process.missing=3, process.stationary=true]
    methods: *methods
