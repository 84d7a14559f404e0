"""What an objective makes of one piece of text, and how that lies in a row of a batch. Needs no torch."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

PADDING = -1
Ids = NDArray[np.int64]


class Sample(NamedTuple):
    inputs: Ids
    scored: Ids  # the places whose outputs have a target
    targets: Ids
    decoded: Ids = np.empty(0, np.int64)  # a decoder's inputs, if `inputs` go to an encoder; it has the outputs then


class Lengths(NamedTuple):
    """The most that a sample holds of each, and the tokens of text that it is made from."""

    inputs: int
    targets: int
    text: int
    decoded: int = 0

    @property
    def parts(self) -> list[int]:
        """Of a row, in the order of a sample's fields."""
        return [self.inputs, self.targets, self.targets, self.decoded]

    def row(self, sample: Sample) -> Ids:
        padded = zip(sample, self.parts, strict=True)
        return np.concatenate([np.pad(part, (0, size - len(part)), constant_values=PADDING) for part, size in padded])
