"""A look at what a plot shows."""

from unittest.mock import patch

from matplotlib.figure import Figure


def axes_of(plot, *arguments):
    """The one axes of the figure that ``plot(*arguments)`` saves."""
    with patch.object(Figure, "savefig", autospec=True, side_effect=Figure.savefig) as savefig:
        plot(*arguments)
    (axes,) = savefig.call_args.args[0].axes
    return axes
