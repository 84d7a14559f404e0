"""A slow model around a pretrained encoder, which grades more texts for the built-in quality model to learn from."""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse, spatial

from webtext.curate.classifier.sketch import BUCKETS, Sketch, excerpt

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def embed(texts: Sequence[str]) -> NDArray[np.float32]:
    """Return vectors of length 1."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
    model = transformers.AutoModel.from_pretrained(ENCODER).eval()
    vectors = np.zeros((len(texts), model.config.hidden_size), np.float32)
    by_length = np.argsort([len(text) for text in texts], kind="stable")
    for rows in np.array_split(by_length, len(texts) // 16):
        parts = [excerpt(texts[row], 2, 300) for row in rows]
        batch = tokenizer(parts, truncation=True, max_length=128, padding=True, return_tensors="pt")
        with torch.inference_mode():
            sums = (model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)
        vectors[rows] = torch.nn.functional.normalize(sums).numpy()
    return vectors


def teach(sketches: Sequence[Sketch], vectors: NDArray[np.float32], grades: NDArray[np.float64]) -> NDArray[np.float64]:
    """The first texts have these grades. Return grades for the others, by kernel ridge regression."""
    count, buckets = len(grades), np.concatenate([each.buckets for each in sketches])
    offsets = np.cumsum([0, *(len(each.buckets) for each in sketches)])
    idf = 1 + np.log(len(sketches) / np.bincount(buckets)[buckets])
    words = sparse.csr_array((idf.astype(np.float32), buckets, offsets), (len(sketches), BUCKETS))
    words.data /= np.repeat(sparse.linalg.norm(words, axis=1), np.diff(offsets))
    shapes = np.array([each.shape for each in sketches])
    shapes /= shapes.std(0) * np.sqrt(shapes.shape[1])
    distances = spatial.distance.cdist(shapes, shapes[:count], "sqeuclidean")
    kernel = (words @ words[:count].T).toarray() + 0.3 * vectors @ vectors[:count].T + 0.5 * np.exp(-distances / 2)
    weights = linalg.solve(kernel[:count] + 0.3 * np.eye(count), grades - grades.mean(), assume_a="pos")
    return np.clip(kernel[count:] @ weights + grades.mean(), grades.min(), grades.max())
