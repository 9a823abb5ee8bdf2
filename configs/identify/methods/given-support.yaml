# The paper's weakly supervised ablation: no penalty, and the support is given.
extends: tdrl
model: {given_support: true}
