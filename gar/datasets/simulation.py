"""The public place of ``write_dataset``. The simulator is in ``gar.volleyball``."""

from gar.volleyball.simulator.match import write_dataset

__all__ = ["write_dataset"]
