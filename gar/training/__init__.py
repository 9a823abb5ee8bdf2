"""One loop for every model, and the two phases of a recogniser's training."""
