from pathlib import Path

import h5py
import numpy as np
import pytest

from gar import GarError
from gar.identify.reading import read_series

X = np.random.default_rng(0).normal(size=(4, 10, 2))


def read_arrays(**arrays):
    np.savez("series.npz", **arrays)
    return read_series(Path("series.npz"))


def test_recordings_are_padded_to_the_longest(recordings):
    series = read_arrays(**recordings)

    assert series.names == ("mouse2", "mouse10")
    assert series.lengths == (90, 55)
    np.testing.assert_array_equal(series.x[0], recordings["mouse2"])
    np.testing.assert_array_equal(series.x[1, :55], recordings["mouse10"])
    assert not series.visible[1, 55:].any()


def test_hdf5_gives_what_npz_gives_in_the_order_of_the_names_numbers(recordings):
    with h5py.File("scores.h5", "w") as file:
        for name, values in recordings.items():
            file[f"scores/{name}"] = values

    series = read_series(Path("scores.h5"))

    assert series.names == ("mouse2", "mouse10")
    np.testing.assert_array_equal(series.x, read_arrays(**recordings).x)


def test_a_single_sequence_and_its_truth_gain_a_batch_axis():
    sequence = X.reshape(40, 2)
    zeros_and_ones = (sequence > 0).astype(int)

    series = read_arrays(x=sequence, z=sequence, support=zeros_and_ones)

    assert series.x.shape == series.z.shape == (1, 40, 2)
    assert series.support.dtype == bool
    np.testing.assert_array_equal(series.support[0], zeros_and_ones)


def test_the_truth_may_be_nan_where_it_is_not_scored():
    x = X.copy()
    x[0, 0] = np.nan
    support = X > 0
    series = read_arrays(x=x, z=np.where(support, x, np.nan), support=support)
    assert series.visible.sum() == 39


def test_bytes_are_read_as_numbers_and_not_as_images():
    assert not read_arrays(x=np.ones(X.shape, np.uint8)).holds_images


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({}, "it holds no recordings"),
        ({"x": X.ravel()}, r"x has the shape \(80,\)"),
        ({"x": X, "z": X[:, 1:]}, "'z' does not match x"),
        ({"x": X, "regime": X}, "'regime' does not match x"),
        ({"first": X[0], "second": X[1, :, :1]}, r"'second' has the shape \(10, 1\)"),
        ({"x": X, "z": np.where(X > 1, np.nan, X)}, "'z' is NaN or infinite at step"),
        ({"x": X, "regime": np.full((4, 10), np.nan)}, "'regime' is NaN"),
        ({"x": X, "z": X, "support": np.ones((4, 10, 3))}, "'support' is 3 wide, and 'z' 2"),
        ({"x": X[:2]}, "20 complete steps .* are too few"),
    ],
)
def test_arrays_that_cannot_be_fitted_are_named(arrays, message):
    with pytest.raises(GarError, match=rf"series\.npz: {message}"):
        read_arrays(**arrays)


def test_hdf5_without_scores_is_named():
    with h5py.File("scores.h5", "w") as file:
        file["x"] = X
    with pytest.raises(GarError, match="it has no group 'scores'"):
        read_series(Path("scores.h5"))
