"""The list of what must stay out, as the workers get it."""

import functools

from webtext.curate.removals import Removals
from webtext.pipelines.cache.blobs import Blob, Blobs


@functools.lru_cache(maxsize=1)
def load_removals(store: Blobs, blob: Blob) -> Removals:
    return Removals.from_bytes(store.read_bytes(blob), "The list of removals")
