"""The ``data`` section of a config, and the sizes of the random changes in ``train.augment``."""

from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    SerializerFunctionWrapHandler,
    model_serializer,
)

from gar.core.config import Settings
from gar.video.frames import Reader

SPLITS = ("train", "val", "test")


class SplitSettings(Settings):
    """The names of the videos in each split.

    Giving any of the three lists replaces the dataset's own split. A video that is in none of
    them is then left out.
    """

    train: list[str] | None = None
    """The videos to train on."""
    val: list[str] | None = None
    """The videos that the model is scored on while it trains."""
    test: list[str] | None = None
    """The videos that are held out for ``gar test``."""

    def given(self) -> dict[str, list[str]] | None:
        """The videos of each split, or None if the config leaves the split to the dataset."""
        if self.train is None and self.val is None and self.test is None:
            return None
        return {"train": self.train or [], "val": self.val or [], "test": self.test or []}


def _null_as_empty(section: Any) -> Any:
    """Let ``data.split=null`` clear a split that a preset has set."""
    return section or {}


class DataSettings(Settings):
    """How a dataset is read."""

    layout: str | None = None
    """The name of a dataset that you have registered, whose function then reads the data's path.
    By default, gar tells the layout from the files."""
    sport: str | None = None
    """Whose rules apply: ``volleyball``, ``nba``, ``generic`` for none, or a sport that you have
    registered. By default it is the sport that has most of the labels, else ``generic``."""
    labels: Literal["original", "corrected"] = "original"
    """Which annotations of the Volleyball dataset to read: its own, or the corrected ones in its
    ``reannotations`` folder."""
    boxes: Literal["annotated", "key", "tracked", "detected"] = "annotated"
    """Where the boxes come from: ``annotated`` takes a clip's tracks, or its key frame's boxes if
    it has none; ``tracked`` also follows those boxes through the other frames; ``key`` takes only
    the key frame's boxes; and ``detected`` runs the detector and uses no annotated box. A clip
    with no annotation always goes through the detector."""
    tracks: str | None = None
    """A pickle of tracks or a folder of track files for the Volleyball dataset, as an absolute path
    or one in the dataset's folder. All boxes then come from it, whatever ``data.boxes`` says, and a
    clip that it lacks has nobody in it."""
    ball: bool = True
    """Give clips their ball, if the model has ``actors.ball``. With false, no clip has one."""
    ball_source: Literal["annotated", "tracked"] = "annotated"
    """Where the ball comes from: the Volleyball dataset's annotation, or gar's own tracker, which
    follows it through the frames of that dataset or through your own videos."""
    collective_protocol: Literal["centred", "din"] = "din"
    """How the Collective Activity dataset is cut into clips and labelled. ``din`` is the protocol
    of published results: a clip starts at its annotated frame, and crossing and walking are joined
    after the vote. With ``centred``, that frame is in the middle, and they are joined before."""
    features: str | None = None
    """The name of an ``.npz`` of ready-made features in the dataset's folder. They are used in
    place of the dataset's frames and boxes."""
    split: Annotated[SplitSettings, BeforeValidator(_null_as_empty)] = SplitSettings()
    """The videos of each split. By default the dataset's own split is kept, and one is made if it
    has none."""
    mirror: list[tuple[str, str]] = []  # noqa: RUF012 - pydantic copies defaults
    """Pairs of labels that swap when an image is flipped from left to right. The sport's own pairs
    need not be listed."""
    merge: dict[str, str] = {}  # noqa: RUF012 - pydantic copies defaults
    """New names for labels, as ``old: new``. Labels with the same new name become one class."""
    reader: Reader = "pyav"
    """The library that decodes videos."""
    cache: str | None = None
    """The folder in which tracks and features are cached. The default is the environment variable
    ``GAR_CACHE``, or else the user's cache folder."""

    @property
    def tracks_ball(self) -> bool:
        """Whether gar's tracker is to find the ball of a model that sees it."""
        return self.ball and self.ball_source == "tracked"

    @model_serializer(mode="wrap")
    def _omit_unused_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """These keys each concern few datasets, so models and runs store them only if set."""
        keys: dict[str, Any] = dump(self)
        if "collective_protocol" not in self.model_fields_set:
            keys.pop("collective_protocol", None)
        if self.ball_source == "annotated":
            keys.pop("ball_source", None)
        for key in ("tracks", "layout"):
            if getattr(self, key) is None:
                keys.pop(key, None)
        return keys


class CameraNoise(Settings):
    """Standard deviations of random camera changes, each drawn once for a whole clip."""

    zoom: NonNegativeFloat = 0.0
    """How much the scale varies, as the standard deviation of its logarithm. The view also
    shifts, by half as many image heights."""
    tilt: NonNegativeFloat = 0.0
    """How much the floor is stretched and sheared, as by a camera that is higher, nearer or off
    centre."""
    perspective: NonNegativeFloat = 0.0
    """How much larger near players become than far ones, as with a camera beside the court. It is
    the growth in log size for each body height that the feet are lower."""
    pan: NonNegativeFloat = 0.0
    """How far the view shifts besides, in image heights."""


class BoxNoise(Settings):
    """How a detector's boxes differ from annotated ones. ``gar calibrate`` measures these."""

    jitter: tuple[float, float, float, float] = (0, 0, 0, 0)
    """The standard deviations of four errors: the centre's in box widths, the feet's in box
    heights, the log width's and the log height's."""
    bias: tuple[float, float, float, float] = (0, 0, 0, 0)
    """The means of the same four errors as ``jitter``."""
    miss: float = Field(0, ge=0, lt=1)
    """The chance that a player who stands clear of the others is not detected."""
    merge: float = Field(0, ge=0, le=1)
    """The chance that the further of two overlapping players is lost in the nearer one's box."""
    bystanders: float = Field(0, ge=0, le=12)
    """The mean number of people in a frame who are wrongly taken for players."""


class BallNoise(Settings):
    """The random changes to the ball of a training clip, ``train.augment.ball`` in a config."""

    simulate: bool = False
    """Give each training clip that has no ball a simulated one, which is made from its label and
    its players' actions. Validation and testing never see such a ball."""
    hide: float = Field(0.0, ge=0, le=1)
    """The chance that a clip has no ball at all, so that the model works without one too."""
    one_flight: float = Field(0.0, ge=0, le=1)
    """The chance that a clip loses the ball's path either before its key frame or after it."""
    gap: float = Field(0.0, ge=0, le=1)
    """The chance of each of two gaps in the path, which last up to half a second."""
    jitter: NonNegativeFloat = 0.0
    """The largest standard deviation of the error in each point, in the players' mean height."""
