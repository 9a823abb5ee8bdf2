import numpy as np

from gar.identify.processes import simulate
from gar.identify.settings import ProcessSettings


def test_the_cart_and_its_pole_are_always_wholly_in_the_image():
    series = simulate(ProcessSettings(kind="cartpole", sequences=20, steps=16), seed=0)
    red, _, blue = np.moveaxis(series.x.reshape(-1, 64, 64, 3).astype(int), -1, 0)
    is_pole = blue > red + 20
    is_cart = red > 200

    for mask in (is_pole, is_cart):
        assert mask.any((1, 2)).all()
        assert not mask[:, [0, -1]].any()
        assert not mask[:, :, [0, -1]].any()
