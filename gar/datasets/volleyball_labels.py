"""The labels of the Volleyball dataset (Ibrahim et al., CVPR 2016)."""

from collections.abc import Sequence

from gar.core.sport import END_SIDES, SIDES, canonical

TOUCHES_AND_POINT = ("set", "spike", "pass", "winpoint")

LABELS = tuple(f"{side}_{activity}" for side in SIDES for activity in TOUCHES_AND_POINT)
"""The eight group activities, in the order of a model's outputs."""

MIRROR_PAIRS = tuple((f"left_{activity}", f"right_{activity}") for activity in TOUCHES_AND_POINT)

MERGED_CLASSES = {
    "left_pass": "left_pass_or_set",
    "left_set": "left_pass_or_set",
    "right_pass": "right_pass_or_set",
    "right_set": "right_pass_or_set",
}
"""The six-class setting, which joins pass and set on each side."""

ACTIONS = (
    "blocking",
    "digging",
    "falling",
    "jumping",
    "moving",
    "setting",
    "spiking",
    "standing",
    "waiting",
)
"""What a single player is annotated as doing."""

ACTION_OF = {"pass": "digging", "set": "setting", "spike": "spiking", "winpoint": "standing"}
"""The action of the player who performs each activity."""


def spell(label: str) -> str:
    """The one spelling of a label. The dataset itself has both ``r-pass`` and ``r_set``."""
    name = canonical(label)
    side, _, activity = name.partition("_")
    side = {"l": "left", "r": "right"}.get(side, side)
    spelt_out = f"{side}_{activity.replace('_', '')}"
    return spelt_out if spelt_out in LABELS else name


def end_view_labels(labels: Sequence[str]) -> list[str]:
    """What a model's left and right ``labels`` are called from behind an end line."""
    activities = []
    for label in labels:
        side, _, activity = label.partition("_")
        if side in SIDES and activity and activity not in activities:
            activities.append(activity)
    return [f"{side}_{activity}" for side in END_SIDES for activity in activities]
