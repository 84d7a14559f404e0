"""Fits the model to labelled pages.

The linear models and each pass of trees feed the next. So that the next learns how far to trust them on a new site,
it is trained on what they say about sites that they were fitted without.
"""

import json
import tempfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse, special
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from webtext.curate.extract.selector.features import REACHES, Evidence, Features
from webtext.curate.extract.selector.model import FORUM, PAGE_TYPES, WEIGHT_UNIT, Linear, Model
from webtext.curate.extract.selector.network_training import fit_network
from webtext.curate.extract.selector.regions import Array
from webtext.curate.extract.selector.tokens import BUCKET_BITS
from webtext.curate.extract.selector.trees import LEAF_UNIT, Trees, squash

INNER = "inner"  # sets the folds of training apart from those of a test
_BUCKETS = 1 << BUCKET_BITS
_NEAR = 3  # blocks
_MAY_STAY = 0.2  # a block with a lower score goes anyway, so the trees of clutter need not learn it
_SAMPLE = 0.4  # the share of the blocks without clutter that those trees see
_READ_WEIGHT = 4.0  # of a block that was read, for the words of appeals: it is clutter, or much like it
_FEWEST_APPEALS_SITES = 2  # that use a word; there are few appeals
_ASIDE_WEIGHTS, _OTHER_ASIDE_WEIGHT = {"news": 4.0, "article": 1.0}, 0.3  # the references of news are the strictest


class Recipe(NamedTuple):
    folds: int = 3
    fewest_sites: int = 4  # that use a word, for it to get a weight
    names_penalty: float = 0.1
    words_penalty: float = 0.1
    asides_penalty: float = 0.1
    appeals_penalty: float = 0.3
    without_words: float = 0.3  # the share of pages on which the trees see no known word, as in another language
    without_names: float = 0.15  # and no known name in the markup, as where a program made them up
    rows: int = 150_000  # blocks that the trees learn from, drawn by their weight
    first_trees: int = 150
    second_trees: int = 300
    clutter_trees: int = 150
    depth: int = 6
    rate: float = 0.12
    leaf_penalty: float = 30.0
    network_steps: int = 8000
    softening: float = 0.4  # the share of the trees' score in what the network learns
    seed: int = 0


class Marks(NamedTuple):
    """Which blocks of a page are clutter. References often keep those, so they are marked apart from the labels."""

    is_clutter: Array
    is_read: Array  # one that was not read is taken for no clutter, if it is a part of the text
    weights: Array


class Example(NamedTuple):
    features: Features
    labels: Array
    weights: Array
    marks: Marks
    site: str
    page_type: str | None
    is_made: bool = False  # of other pages, so that its words teach the linear models nothing new


def fold_of(site: str, folds: int, salt: str = "") -> int:
    return zlib.crc32(f"{site}{salt}".encode()) // 16 % folds


def fit(examples: Sequence[Example], recipe: Recipe, written: Sequence[Example] = ()) -> Model:
    """Of the `written` pages, only the words and marks are used."""
    random = np.random.default_rng(recipe.seed)
    folds = np.array([fold_of(example.site, recipe.folds, INNER) for example in examples])
    is_real = np.array([not example.is_made for example in examples])
    fit_linear = _linear_learner([example for example in examples if not example.is_made], recipe)
    fit_appeals = _appeals_learner([*(example for example in examples if not example.is_made), *written], recipe)
    figures: list[Array] = [np.empty(0)] * len(examples)
    for fold in range(recipe.folds):
        linear, _ = fit_linear(folds[is_real] != fold, fit_appeals(fold))
        for number in np.flatnonzero(folds == fold).tolist():
            features = examples[number].features
            figures[number] = features.first_pass(_blinded(features.evidence(*linear), recipe, random))

    sizes = [example.features.count for example in examples]
    labels, weights = (np.concatenate([getattr(one, name) for one in examples]) for name in ("labels", "weights"))
    matrix, block_folds = np.concatenate(figures, axis=1), np.repeat(folds, sizes)
    chance = np.minimum(recipe.rows * np.sqrt(weights) / np.sqrt(weights).sum(), 1)
    targets = labels, weights / np.maximum(chance, 1e-12)
    drawn, scores = random.random(len(weights)) < chance, np.zeros(len(labels))
    first = _fit_trees(matrix, *targets, drawn, recipe.first_trees, recipe)
    for fold in range(recipe.folds):
        trees = _fit_trees(matrix, *targets, drawn & (block_folds != fold), recipe.first_trees, recipe)
        scores[block_folds == fold] = squash(trees.margins(matrix[:, block_folds == fold]))
    # Alone, the labels would teach the network the mistakes of each page's reference.
    softened = labels + recipe.softening * (scores - labels)
    network = fit_network(matrix, softened, weights, recipe.network_steps, random)
    by_page = zip(examples, np.split(scores, np.cumsum(sizes)[:-1]), strict=True)
    matrix = np.concatenate(
        [matrix, np.concatenate([one.features.next_pass(page_scores) for one, page_scores in by_page], axis=1)]
    )
    second = _fit_trees(matrix, *targets, random.random(len(weights)) < chance, recipe.second_trees, recipe)
    is_clutter, _, clutter_weights = map(np.concatenate, zip(*(one.marks for one in examples), strict=True))
    may_stay = (labels > 0.5) | (scores > _MAY_STAY)
    clutter = _fit_clutter(matrix, is_clutter, clutter_weights * may_stay, recipe, random)
    return Model(*fit_linear(np.ones(is_real.sum(), bool), fit_appeals(None)), network, first, second, clutter)


def _fit_clutter(
    matrix: Array, is_clutter: Array, weights: Array, recipe: Recipe, random: np.random.Generator
) -> Trees:
    """Clutter is rare, so a sample of the other blocks stands for them all."""
    chance = np.where(is_clutter, 1, _SAMPLE)
    rows = (weights > 0) & (random.random(len(weights)) < chance)
    return _fit_trees(matrix, is_clutter * 1.0, weights / chance, rows, recipe.clutter_trees, recipe)


def _blinded(evidence: Evidence, recipe: Recipe, random: np.random.Generator) -> Evidence:
    if random.random() < recipe.without_words:
        evidence = evidence._replace(words=0 * evidence.words, asides=0 * evidence.asides)
    if random.random() < recipe.without_names:
        evidence = evidence._replace(boxes=0 * evidence.boxes, leads=0 * evidence.leads)
    return evidence


def _fit_trees(matrix: Array, labels: Array, weights: Array, rows: Array, count: int, recipe: Recipe) -> Trees:
    import catboost

    learner = catboost.CatBoost(
        {
            "loss_function": "CrossEntropy",
            "iterations": count,
            "depth": recipe.depth,
            "learning_rate": recipe.rate,
            "l2_leaf_reg": recipe.leaf_penalty,
            "leaf_estimation_iterations": 1,
            "border_count": 32,
            "rsm": 0.3,
            "bootstrap_type": "No",
            "random_seed": recipe.seed,
            "thread_count": 1,
            "allow_writing_files": False,
            "verbose": False,
        }
    )
    learner.fit(matrix[:, rows].T, labels[rows], sample_weight=weights[rows] / weights[rows].mean())
    with tempfile.TemporaryDirectory() as folder:
        learner.save_model(file := f"{folder}/trees.json", "json")
        return _convert(json.loads(Path(file).read_text())["oblivious_trees"], recipe.depth)


def _convert(trees: list[dict[str, Any]], depth: int) -> Trees:
    """A tree that ended early is filled up with a question that is never true."""
    numbers: dict[tuple[float, float], int] = {}
    questions, leaves = np.zeros((depth, len(trees)), np.int32), np.zeros((len(trees), 1 << depth))
    for column, tree in enumerate(trees):
        asked = [(split["float_feature_index"], split["border"]) for split in tree["splits"]]
        asked += [(0, np.inf)] * (depth - len(asked))
        questions[:, column] = [numbers.setdefault(question, len(numbers)) for question in asked]
        leaves[column, : len(tree["leaf_values"])] = tree["leaf_values"]
    figures, borders = np.array([*numbers]).T
    return Trees(figures.astype(np.int32), borders.astype(np.float32), questions, _integers(leaves, LEAF_UNIT))


def _integers(values: Array, unit: int) -> Array:
    return np.asarray(np.clip(np.rint(values * unit), -32767, 32767).astype(np.int16))


def _linear_learner(examples: Sequence[Example], recipe: Recipe) -> Callable[[Array, Array], tuple[Linear, float]]:
    """Return a function that fits the linear models to the chosen pages."""
    pages = [example.features for example in examples]
    sizes, labels = [page.count for page in pages], np.concatenate([example.labels for example in examples])
    sites = np.unique([example.site for example in examples], return_inverse=True)[1]
    # No page may weigh much, or the weights would learn its site.
    weights = np.concatenate([np.sqrt(one.weights) / max(np.sqrt(one.weights).sum(), 1e-9) for one in examples]) * 10
    amid = np.concatenate([*map(_amid_the_text, examples)])
    holders = sparse.block_diag([*map(_holders, pages)], "csr")
    names, words = (sparse.vstack([*map(rows, pages)], "csr") for rows in (_name_rows, _word_rows))
    all_names = sparse.vstack([*map(_page_row, pages)], "csr")
    name_pages = np.repeat(np.arange(len(pages)), [len(page.name_numbers) for page in pages])
    block_pages = np.repeat(np.arange(len(pages)), sizes)
    types = np.array([example.page_type or "" for example in examples])

    def learn(matrix: sparse.csr_array, row_pages: Array, chosen: Array, *data: object) -> tuple[Array, float]:
        common = _common_columns(matrix[chosen[row_pages]], sites[row_pages][chosen[row_pages]], recipe.fewest_sites)
        operator = aslinearoperator(matrix[:, common])
        operator = aslinearoperator(holders) @ operator if matrix is names else operator
        coefficients, bias = _logistic(operator, *data)  # type: ignore[arg-type]
        table = np.zeros(matrix.shape[1], np.int16)
        table[common] = _integers(coefficients, WEIGHT_UNIT)
        return table, bias

    def fit_linear(chosen: Array, appeals: Array) -> tuple[Linear, float]:
        chosen_weights = weights * chosen[block_pages]
        of_names, _ = learn(names, name_pages, chosen, labels, chosen_weights, recipe.names_penalty)
        of_words, _ = learn(words, block_pages, chosen, labels, chosen_weights, recipe.words_penalty)
        of_asides, _ = learn(words, block_pages, chosen, labels, amid * chosen[block_pages], recipe.asides_penalty)
        typed = chosen & (types != "")
        of_types, biases = zip(
            *(
                learn(all_names, np.arange(len(pages)), typed, np.isin(types, names), typed, 0.01)
                for names in PAGE_TYPES.values()
            ),
            strict=True,
        )
        forum_border = -biases[FORUM] * WEIGHT_UNIT
        return Linear(of_names.reshape(-1, _BUCKETS), of_words, of_asides, appeals, np.stack(of_types)), forum_border

    return fit_linear


def _appeals_learner(examples: Sequence[Example], recipe: Recipe) -> Callable[[int | None], Array]:
    """Return a function that weighs the words of clutter against those of the main text, without one fold."""
    pages = [example.features for example in examples]
    sizes, labels = [page.count for page in pages], np.concatenate([example.labels for example in examples])
    is_clutter, is_read, weights = map(np.concatenate, zip(*(one.marks for one in examples), strict=True))
    weights = weights * np.where(is_read, _READ_WEIGHT, labels > 0.5)
    sites = np.repeat(np.unique([example.site for example in examples], return_inverse=True)[1], sizes)
    folds = np.repeat([fold_of(example.site, recipe.folds, INNER) for example in examples], sizes)
    words = sparse.vstack([*map(_all_word_rows, pages)], "csr")

    def fit_appeals(without: int | None) -> Array:
        chosen = (weights > 0) & (folds != without)
        common = _common_columns(words[chosen], sites[chosen], _FEWEST_APPEALS_SITES)
        operator = aslinearoperator(words[chosen][:, common])
        fitted, _ = _logistic(operator, is_clutter[chosen], weights[chosen], recipe.appeals_penalty)
        table = np.zeros(_BUCKETS, np.int16)
        table[common] = _integers(fitted, WEIGHT_UNIT)
        return table

    return fit_appeals


def _amid_the_text(example: Example) -> Array:
    """Return weights under which only the main text and the blocks near it count."""
    is_near = np.convolve(example.labels > 0.5, np.ones(2 * _NEAR + 1))[_NEAR:-_NEAR] > 0
    weights = np.sqrt(example.weights) * is_near * _ASIDE_WEIGHTS.get(example.page_type or "", _OTHER_ASIDE_WEIGHT)
    return np.asarray(weights * 10 / max(np.sqrt(example.weights) @ is_near, 1))


def _holders(page: Features) -> sparse.coo_array:
    """[block, name]: the elements around each block, and its lead."""
    starts = np.append(page.regions.starts, range(page.count))
    lengths = np.append(page.regions.ends - page.regions.starts, [1] * page.count)
    columns = np.repeat(np.arange(len(starts)), lengths)
    rows = np.arange(len(columns)) - np.repeat(lengths.cumsum() - lengths - starts, lengths)
    return sparse.coo_array((np.ones(len(rows), np.float32), (rows, columns)))


def _name_rows(page: Features) -> sparse.csr_array:
    names = page.names
    rows = _rows(page.name_scale[names.texts], names.texts, names.buckets, page.name_count)[page.name_numbers]
    spaces = np.repeat(np.append(page.reach, [REACHES] * page.count), np.diff(rows.indptr))
    shape = rows.shape[0], (REACHES + 1) * _BUCKETS
    return sparse.csr_array((rows.data, rows.indices + spaces * _BUCKETS, rows.indptr), shape)


def _word_rows(page: Features) -> sparse.csr_array:
    return _rows(page.word_scale[page.words.texts], page.words.texts, page.words.buckets, page.count)


def _all_word_rows(page: Features) -> sparse.csr_array:
    words = page.all_words
    return _rows(page.all_words_scale[words.texts], words.texts, words.buckets, page.count)


def _page_row(page: Features) -> sparse.csr_array:
    distinct = np.unique(page.names.buckets)
    return _rows(np.full(len(distinct), len(distinct) ** -0.5), 0 * distinct, distinct, 1)


def _rows(values: Array, rows: Array, buckets: Array, count: int) -> sparse.csr_array:
    return sparse.csr_array((values.astype(np.float32), (rows, buckets)), (count, _BUCKETS))


def _common_columns(matrix: sparse.csr_array, sites: Array, fewest: int) -> Array:
    rows = np.arange(len(sites))
    by_site = sparse.csr_array((np.ones(len(sites), np.float32), (sites, rows))) @ matrix
    return np.flatnonzero(np.bincount(by_site.indices, minlength=matrix.shape[1]) >= fewest)


def _logistic(matrix: LinearOperator, labels: Array, weights: Array, penalty: float) -> tuple[Array, float]:
    def loss(parameters: Array) -> tuple[float, Array]:
        coefficients = parameters[:-1]
        margins = matrix @ coefficients.astype(np.float32) + np.float32(parameters[-1])
        errors = (weights * (special.expit(margins) - labels)).astype(np.float32)
        value = weights @ (np.logaddexp(0, margins) - labels * margins) + penalty * coefficients @ coefficients / 2
        return value, np.append(matrix.rmatvec(errors) + penalty * coefficients, errors.sum())

    start = np.zeros(matrix.shape[1] + 1)
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 50}).x
    return best[:-1], best[-1]
