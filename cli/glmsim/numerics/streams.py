"""Random numbers by name."""

import hashlib

import numpy as np

from glmsim.numerics.elementary import Array


def stream(*names: object) -> np.random.Generator:
    """The random numbers that belong to these names, whatever was drawn before."""
    digest = hashlib.sha256("/".join(map(str, names)).encode()).digest()
    return np.random.Generator(np.random.PCG64(int.from_bytes(digest[:16])))


def normals(rng: np.random.Generator, shape: tuple[int, int]) -> Array:
    """Standard normals in single precision. Box and Muller's way is thrice as quick as NumPy's."""
    radii, angles = pairs = rng.random((2, -(-shape[0] * shape[1] // 2)), np.float32)
    radii, angles = np.sqrt(-2 * np.log(1 - radii)), 2 * np.pi * angles
    np.multiply(radii, np.cos(angles), out=pairs[0])
    np.multiply(radii, np.sin(angles), out=pairs[1])
    return pairs.ravel()[: shape[0] * shape[1]].reshape(shape)
