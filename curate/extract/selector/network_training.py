"""Fits the network with AdamW, and rounds it to whole numbers."""

from itertools import pairwise

import numpy as np
from scipy import special

from webtext.curate.extract.selector.network import LARGEST_WEIGHT, UNIT, Layer, Network, compressed
from webtext.curate.extract.selector.regions import Array

_HIDDEN = (128, 32)  # wider layers could overflow what float32 adds exactly
_BATCH, _WARM_UP = 256, 100
_RATE, _DECAY, _DROPOUT = 3e-3, 0.2, 0.2


def fit_network(figures: Array, labels: Array, weights: Array, steps: int, random: np.random.Generator) -> Network:
    """`figures` is [figure, block]. Blocks are drawn by the root of their weight, and the rest weighs their loss."""
    sample = compressed(figures[:, ::7])
    network = Network(sample.mean(axis=1, keepdims=True), UNIT / (sample.std(axis=1, keepdims=True) + 1e-3))
    inputs = np.ascontiguousarray(network.inputs(figures).astype(np.int8).T)
    chances = np.sqrt(weights) / np.sqrt(weights).sum()
    shares = (chances / (chances @ chances) / _BATCH).astype(np.float32)

    sizes = [len(figures), *_HIDDEN, 1]
    matrices = [random.standard_normal(shape, np.float32) / shape[0] ** 0.5 for shape in pairwise(sizes)]
    biases = [np.zeros(size, np.float32) for size in sizes[1:]]
    moments = [(np.zeros_like(values), np.zeros_like(values)) for values in (*matrices, *biases)]
    for step, rows in enumerate(random.choice(len(labels), (steps, _BATCH), p=chances), 1):
        is_shown = random.random((_BATCH, len(figures)), np.float32) > _DROPOUT
        batch = inputs[rows] * is_shown / np.float32(UNIT * (1 - _DROPOUT))
        gradients = _gradients(matrices, biases, batch, labels[rows].astype(np.float32), shares[rows])
        rate = _RATE * min(step / _WARM_UP, 1 - step / steps)
        for values, gradient, (first, second) in zip((*matrices, *biases), gradients, moments, strict=True):
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient * gradient - second)
            values -= rate * (first / (np.sqrt(second) + 1e-8) + _DECAY * values)
    return network._replace(layers=tuple(map(_rounded, matrices, biases)))


def _gradients(matrices: list[Array], biases: list[Array], batch: Array, labels: Array, shares: Array) -> list[Array]:
    """Return those of the weighted cross-entropy: for the matrices, and then for the biases."""
    inputs = [batch]  # of each layer, [block, unit]
    for matrix, bias in zip(matrices[:-1], biases[:-1], strict=True):
        inputs.append(np.maximum(inputs[-1] @ matrix + bias, 0))
    errors = [(special.expit(inputs[-1] @ matrices[-1] + biases[-1]) - labels[:, None]) * shares[:, None]]
    for matrix, layer_input in zip(matrices[:0:-1], inputs[:0:-1], strict=True):
        errors.insert(0, errors[0] @ matrix.T * (layer_input > 0))
    return [
        *(layer_input.T @ error for layer_input, error in zip(inputs, errors, strict=True)),
        *(error.sum(0) for error in errors),
    ]


def _rounded(matrix: Array, bias: Array) -> Layer:
    scales = np.abs(matrix.T).max(axis=1, keepdims=True) / LARGEST_WEIGHT + 1e-12
    return Layer(np.rint(matrix.T / scales), scales, UNIT * bias[:, None])
