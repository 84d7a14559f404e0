"""Joins linked documents into groups. No document matches one of another group, so each is settled by itself."""

import numpy as np
from numpy.typing import NDArray

from webtext.curate.dedup.shingles import mix

Numbers = NDArray[np.int64]


def find_groups(first: Numbers, second: Numbers) -> tuple[Numbers, Numbers]:
    """Return the documents of these pairs in ascending order, and for each the leader of its group.

    A leader has the lowest hash of its group. With the lowest number, all large groups would fall into one range.
    """
    from scipy import sparse  # slow to import, and most small runs have no pairs

    documents, ends = np.unique(np.concatenate([first, second]), return_inverse=True)
    links = np.ones(len(first), bool), (ends[: len(first)], ends[len(first) :])
    graph = sparse.csr_array(links, shape=(len(documents), len(documents)))
    _, group = sparse.csgraph.connected_components(graph, directed=False)
    by_hash = np.argsort(mix(documents.astype(np.uint64)))
    _, leaders = np.unique(group[by_hash], return_index=True)
    return documents, documents[by_hash[leaders]][group]
