"""Writing each epoch's metrics where a person can follow them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gar.core.files import cannot_write, write_text

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

EVENTS_SUFFIX = ".gar"
"""It tells gar's own files from others in a folder for TensorBoard."""

Record = dict[str, Any]
"""One epoch: its ``stage``, its ``epoch`` from 1, its mean loss terms and any val metrics."""


class MetricsLog:
    """Writes the epochs of a run as JSON lines, and as curves for TensorBoard.

    Arguments:
        path: The file that gets one line for each epoch.
        tensorboard: The folder for TensorBoard's events, or None to write none.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     log = MetricsLog(Path(folder, "metrics.jsonl"))
        ...     log.write([{"stage": "latent", "epoch": 1, "loss": 7.5}])
        ...     print(log.path.read_text(), end="")
        {"stage": "latent", "epoch": 1, "loss": 7.5}
    """

    def __init__(self, path: Path, tensorboard: Path | None = None) -> None:
        self.path = path
        self.tensorboard = tensorboard
        self._writer: SummaryWriter | None = None

    def write(self, history: Sequence[Record]) -> None:
        """Log the last record of ``history``.

        The whole file is written again, so an epoch that a resumed run repeats is in it once.
        """
        lines = [json.dumps(record) + "\n" for record in history]
        write_text(self.path, "".join(lines))

        if self.tensorboard is not None:
            try:
                self._add_to_curves(history[-1])
            except OSError as error:
                raise cannot_write(self.tensorboard, error) from error

    def _add_to_curves(self, record: Record) -> None:
        # TensorBoard is slow to import, and many runs do without it.
        from torch.utils.tensorboard import SummaryWriter

        if self._writer is None:
            self._writer = SummaryWriter(str(self.tensorboard), filename_suffix=EVENTS_SUFFIX)

        metrics = dict(record)
        stage = metrics.pop("stage")
        epoch = metrics.pop("epoch")
        for name, value in metrics.items():
            self._writer.add_scalar(f"{stage}/{name}", value, epoch)
        self._writer.flush()

    def close(self) -> None:
        """Close TensorBoard's file, if one was opened."""
        if self._writer is not None:
            self._writer.close()
