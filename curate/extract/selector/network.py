"""A small neural network over a block's figures. It errs on other pages than the trees do, so their mean is better.

Weights and activations are whole numbers whose sums stay under 2^24. So float32 adds them exactly, in any order.
"""

from typing import NamedTuple

import numpy as np

from webtext.curate.extract.selector.regions import Array

UNIT = 32  # an input or activation of this size stands for 1
LARGEST_WEIGHT, LARGEST_INPUT, _LARGEST_ACTIVATION = 127, 127, 1023
_COLUMNS = 512  # blocks at a time, which bounds the memory


class Layer(NamedTuple):
    weights: Array  # [output, input]
    scales: Array  # [output, 1]
    biases: Array  # [output, 1]

    def apply(self, inputs: Array) -> Array:
        return np.asarray(self.weights @ inputs * self.scales + self.biases)


class Network(NamedTuple):
    means: Array  # [figure, 1], of the compressed figures
    scales: Array
    layers: tuple[Layer, ...] = ()

    def inputs(self, figures: Array) -> Array:
        standard = (compressed(figures) - self.means) * self.scales
        return np.asarray(np.rint(standard.clip(-LARGEST_INPUT, LARGEST_INPUT)))

    def margins(self, figures: Array) -> Array:
        """[figure, block] -> the log-odds of each block."""
        parts = []
        for start in range(0, figures.shape[1], _COLUMNS):
            values = self.inputs(figures[:, start : start + _COLUMNS])
            for layer in self.layers[:-1]:
                values = np.rint(layer.apply(values).clip(0, _LARGEST_ACTIVATION))
            parts.append(self.layers[-1].apply(values)[0])
        return np.concatenate(parts, dtype=np.float64) / UNIT


def compressed(figures: Array) -> Array:
    """The fourth root tames counts and lengths as a logarithm would, and is the same on every machine."""
    return np.asarray(np.copysign(np.sqrt(np.sqrt(np.abs(figures))), figures))
