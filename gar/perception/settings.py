"""How people are detected. These settings travel with a saved model."""

from pydantic import Field, PositiveFloat

from gar.core.config import Settings
from gar.core.errors import bad_input, suggest
from gar.core.sport import GENERIC, SPORTS, Sport

AUTO = "auto"
EVERYONE = "everyone"


class DetectorSettings(Settings):
    """The ``actors.detector`` section of a config."""

    name: str = "facebook/detr-resnet-50"
    """A Hugging Face object detector, or a local folder that holds one. ``random`` is a DETR with
    random weights, for measuring speed."""
    height: int = Field(540, ge=64, le=2160)
    """Each frame is scaled to the area of a 16:9 image of this height before it is searched."""
    threshold: float = Field(0.3, gt=0, lt=1)
    """Boxes with a lower score than this are dropped."""
    rate: PositiveFloat = 5.0
    """Detections a second. Optical flow moves the boxes between them."""
    players: str = AUTO
    """Who counts as an actor. `everyone` keeps all the people found. A sport's name, such as
    `volleyball`, keeps those whom its reader sees playing. `auto` follows the model's sport."""

    def for_sport(self, sport: Sport) -> "DetectorSettings":
        """The settings with ``players`` checked, and decided if it was ``auto``."""
        if self.players == AUTO:
            players = EVERYONE if sport is GENERIC else sport.name
            return self.model_copy(update={"players": players})
        self.players_sport()
        return self

    def players_sport(self) -> Sport:
        """The sport that says who plays and when."""
        if self.players in (AUTO, EVERYONE):
            return GENERIC
        if self.players not in SPORTS:
            fix = suggest(self.players, [EVERYONE, AUTO, *SPORTS])
            raise bad_input(
                f"actors.detector.players={self.players}", "there is no such sport", fix
            )
        return SPORTS[self.players]
