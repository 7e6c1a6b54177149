"""Okapi BM25 (Robertson and Zaragoza, 2009) over numpy arrays."""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

K1 = 1.2
B = 0.6


def rarity(documents: int, containing: int) -> float:
    """Inverse document frequency, in the form that stays positive."""
    return math.log(1 + (documents - containing + 0.5) / (containing + 0.5))


def saturation(frequency: Floats, relative_length: Floats) -> Floats:
    """What `frequency` repeats are worth in a document `relative_length` times the average."""
    worth: Floats = frequency * (K1 + 1) / (frequency + K1 * (1 - B + B * relative_length))
    return worth
