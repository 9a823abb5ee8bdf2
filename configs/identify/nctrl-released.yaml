# Data in the style of NCTRL's released code. Its isotropic noise appears to leave a rotation free.
extends: nctrl-a
process: {kind: released, orthogonal: true}
