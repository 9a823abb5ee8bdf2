"""Poses as ready-made features. Saved models depend on the order of the numbers here."""

import numpy as np


def with_poses(features: np.ndarray | None, poses: np.ndarray | None, axes: int) -> np.ndarray:
    """Return a copy of ``features [..., D]``, followed by those of ``poses [..., J, 2 or 3]``.

    Both begin with so many ``axes``, and either may be None. Features with one more are poses.
    """
    if features is not None and poses is None and features.ndim == axes + 2:
        features, poses = None, features
    parts = []
    if features is not None:
        if features.ndim != axes + 1:
            raise ValueError(f"'features' cannot have the shape {list(features.shape)}")
        parts.append(features)
    if poses is not None:
        if poses.ndim != axes + 2 or poses.shape[-1] not in (2, 3):
            raise ValueError(f"poses cannot have the shape {list(poses.shape)}")
        parts.append(_describe(poses.astype(np.float32)))
    if parts[0].shape[:-1] != parts[-1].shape[:-1]:
        shapes = " and ".join(str(list(part.shape[:-1])) for part in parts)
        raise ValueError(f"'features' and 'poses' are of different actors, {shapes}")
    return np.concatenate(parts, axis=-1, dtype=np.float32)


def _describe(poses: np.ndarray) -> np.ndarray:
    """Return each pose's centre, its log size, and its joints from that centre in that size.

    Where somebody stands would otherwise drown how they stand. A third coordinate may be a depth or
    a confidence, so it is not scaled. A joint that is NaN, or all zeros, is not known.
    """
    is_known = np.isfinite(poses).all(-1, keepdims=True) & poses.any(-1, keepdims=True)
    count = is_known.sum(-2, keepdims=True, dtype=np.float32)
    count[count == 0] = np.nan
    centre = np.where(is_known, poses, 0).sum(-2, keepdims=True) / count
    joints = np.where(is_known, poses - centre, np.nan)

    squares = np.square(joints[..., :2])
    variance = np.nansum(squares, axis=(-2, -1), keepdims=True) / count
    size = np.sqrt(variance)
    size[size == 0] = np.nan  # of a single joint
    joints[..., :2] /= size
    parts = (centre, np.log(size), joints)
    return np.concatenate([part.reshape(*poses.shape[:-2], -1) for part in parts], axis=-1)
