import numpy as np
import pytest


@pytest.fixture
def recordings():
    """Two recordings of three values. Steps 20 to 22 of the longer one are dropped."""
    longer = np.random.default_rng(0).normal(size=(90, 3)).round(4)
    shorter = np.random.default_rng(1).normal(size=(55, 3)).round(4)
    longer[20:23] = np.nan
    return {"mouse2": longer, "mouse10": shorter}
