"""The ``gar`` command: arguments in, results out.

Each command imports what it needs only when it runs, so that ``gar --help`` is quick.
"""

import atexit
import ctypes
import gc
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from gar import __version__
from gar.cli import configs, demo, identify, inspect, predict, review, speed, train
from gar.cli.output import BAD_INPUT, print_error, working
from gar.core.errors import GarError, first_line
from gar.core.own_code import import_entry_points, import_plugin

COMMANDS = (
    predict.predict,
    review.review,
    review.stats,
    predict.score,
    demo.demo,
    review.adapt,
    train.train,
    train.test,
    train.compare,
    train.explain,
    train.extract,
    train.benchmark,
    configs.presets,
    configs.config,
    inspect.inspect,
    inspect.export,
    identify.identify,
    train.calibrate,
    speed.speed,
)

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in COMMANDS:
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gar {__version__}")
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
]
Plugins = Annotated[
    list[str] | None,
    typer.Option(
        help="Import this Python file or module first, for your own method. Repeatable.",
        metavar="FILE_OR_MODULE",
    ),
]


@app.callback()
def _root(version: Version = False, plugin: Plugins = None) -> None:
    """Recognise group activities in video."""
    with working():
        import_entry_points()
        for name in plugin or []:
            import_plugin(name)


def _tune_process() -> None:
    # Searching torch's many objects for garbage would take a second, half of it on the way out.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    if sys.platform == "linux":  # where each thread would keep its freed memory to itself
        ctypes.CDLL(None).mallopt(-8, 2)  # M_ARENA_MAX


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Bad input exits with 2 and one message."""
    _tune_process()
    try:
        app(arguments, prog_name="gar")
    except GarError as error:
        print_error(str(error))
    except OSError as error:
        fix = "Check the path, its permissions and the free space."
        print_error(f"{error.filename or 'gar'}: {first_line(error)}. {fix}")
    except MemoryError:
        print_error("gar: the memory ran out. Close other programs, or give a smaller input.")
    sys.exit(BAD_INPUT)
