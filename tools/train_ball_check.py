"""Train the network that checks candidates for the ball, as the bundled one was trained."""

from pathlib import Path
from typing import Annotated

import typer

from gar.perception.ball import save_ball_check
from gar.volleyball.ball_check import train_ball_check


def main(
    data: Annotated[Path, typer.Option(help="The Volleyball dataset, with frames.")],
    out: Annotated[Path, typer.Option(help="The .safetensors file to write.")],
    scenes: Annotated[int, typer.Option(min=1, help="Scenes to paint balls into.")] = 4000,
) -> None:
    save_ball_check(train_ball_check(data, scenes), out)


if __name__ == "__main__":
    typer.run(main)
