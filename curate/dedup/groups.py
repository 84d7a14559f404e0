"""Joins linked documents into groups. No document matches one of another group, so each is settled by itself."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


def find_groups(first: NDArray[np.int64], second: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the documents of these pairs, and for each the lowest document of its group."""
    documents, ends = np.unique(np.concatenate([first, second]), return_inverse=True)
    links = np.ones(len(first), bool), (ends[: len(first)], ends[len(first) :])
    graph = sparse.csr_array(links, shape=(len(documents), len(documents)))
    _, group = sparse.csgraph.connected_components(graph, directed=False)
    _, lowest = np.unique(group, return_index=True)
    return documents, documents[lowest[group]]
