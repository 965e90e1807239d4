"""Orthogonal rotations that spread a few huge channels over all of them, so that 8 bits are enough.

The idea is QuaRot's (Ashkboos et al., 2024). It needs no calibration data.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]


def spreading_matrix(size: int) -> Floats:
    """A Hadamard matrix where the size is a power of two, and otherwise the Hartley transform, nearly as flat."""
    index = np.arange(size)
    if size & (size - 1):
        angles = 2 * np.pi / size * (np.outer(index, index) % size)
        matrix = np.cos(angles) + np.sin(angles)
    else:
        matrix = 1.0 - 2 * (np.bitwise_count(index[:, None] & index) & 1)
    return np.asarray(matrix / np.sqrt(size), np.float32)


def rotate_blocks(values: Floats, size: int) -> Floats:
    """Rotate each run of `size` channels on the last axis."""
    return (values.reshape(-1, size) @ spreading_matrix(size)).reshape(values.shape)


def rotate(values: Floats) -> Floats:
    """Rotate the whole last axis: random signs, then a Kronecker product of two small spreading matrices."""
    width = values.shape[-1]
    inner = int(np.gcd(width, 64))
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), width)
    blocks = rotate_blocks(values * signs, inner).reshape(-1, width // inner, inner)
    return (spreading_matrix(width // inner) @ blocks).reshape(values.shape)
