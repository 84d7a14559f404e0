"""The list of what must stay out, as the workers get it."""

import functools
import weakref

from webtext.curate.removals import Removals
from webtext.pipelines.engine.blobs import Blob, Blobs
from webtext.pipelines.engine.state import State

# A worker in the driver's process takes the driver's list, since a second one can be hundreds of megabytes.
_of_driver = weakref.WeakValueDictionary[Blob, Removals]()


def share_removals(state: State, removals: Removals) -> Blob | None:
    if not removals:
        return None
    with state.space.store.drafts.draft() as draft:
        removals.write(draft)
        blob = state.space.store.commit(draft)
    state.keep([blob])
    _of_driver[blob] = removals
    return blob


@functools.lru_cache(maxsize=1)
def load_removals(store: Blobs, blob: Blob) -> Removals:
    return _of_driver.get(blob) or Removals.read(store.location(blob.name))
