import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from gar.training.evaluate import plot_confusion, plot_occlusion


@pytest.fixture
def saved_axes(monkeypatch):
    """The axes of each figure that is saved."""
    saved = []
    savefig = Figure.savefig

    def remember_and_save(figure, *arguments, **options):
        saved.extend(figure.axes)
        savefig(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", remember_and_save)
    return saved


def test_a_confusion_matrix_is_shaded_by_true_class_and_shows_its_counts(tmp_path, saved_axes):
    matrix = np.array([[3, 1, 0], [0, 2, 0], [0, 0, 0]])
    plot_confusion(tmp_path / "confusion.png", matrix, ["a", "b", "c"], "title")
    with Image.open(tmp_path / "confusion.png") as image:
        assert image.format == "PNG"

    (axes,) = saved_axes
    shades = axes.images[0].get_array()
    assert shades.tolist() == [[0.75, 0.25, 0], [0, 1, 0], [0, 0, 0]]
    counts = {text.get_position(): (text.get_text(), text.get_color()) for text in axes.texts}
    assert counts == {(0, 0): ("3", "white"), (1, 0): ("1", "black"), (1, 1): ("2", "white")}


def test_an_occlusion_curve_is_the_mean_over_seeds_within_their_range(tmp_path, saved_axes):
    mca = np.array([[90, 60], [80, 40]])
    plot_occlusion(tmp_path / "occlusion.png", [0, 0.5], {"ours": mca}, "title")

    (axes,) = saved_axes
    (curve,) = axes.lines
    assert curve.get_label() == "ours"
    assert curve.get_xydata().tolist() == [[0, 85], [50, 50]]

    (outline,) = axes.collections[0].get_paths()
    corners = {tuple(corner) for corner in outline.vertices}
    assert corners == {(0, 80), (0, 90), (50, 40), (50, 60)}
