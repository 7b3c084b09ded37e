"""Random numbers by name."""

import hashlib

import numpy as np


def stream(*names: object) -> np.random.Generator:
    """The random numbers that belong to these names, whatever was drawn before."""
    digest = hashlib.sha256("/".join(map(str, names)).encode()).digest()
    return np.random.Generator(np.random.PCG64(int.from_bytes(digest[:16])))
