# Six classes, with pass and set trained as one on each side, as in SAM's and DFGAR's code.
extends: volleyball
published_mca: null
data:
  merge:
    left_pass: left_pass_or_set
    left_set: left_pass_or_set
    right_pass: right_pass_or_set
    right_set: right_pass_or_set
