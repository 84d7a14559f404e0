"""Watching torch's operators, for the memory that tensors take and the bytes that collectives send."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from webtext.train.parallel.mesh import Mesh
from webtext.train.plan.traffic import ring

# Our name for each operator, and which argument holds the tensor that a ring passes round how many times.
_COLLECTIVES = {
    "allreduce_": ("all-reduce", 0, 2),
    "_allgather_base_": ("all-gather", 0, 1),
    "_reduce_scatter_base_": ("reduce-scatter", 1, 1),
    "alltoall_base_": ("all-to-all", 1, 1),
    "send": ("send", 0, None),
    "recv_": ("receive", 0, 0),
}
# With two stages or no experts, two of these can be the same group. The later name counts.
_GROUPS = ("world", "tied", "expert_data", "experts", "data", "pipeline", "tensor")


class CollectiveKey(NamedTuple):
    group: str  # a field of Mesh
    operation: str


class OperatorCounter(TorchDispatchMode):
    """Counts what is made on the mesh's device while it is active."""

    def __init__(self, mesh: Mesh) -> None:
        super().__init__()
        self.live_bytes = self.peak_bytes = 0
        self.calls: Counter[CollectiveKey] = Counter()
        self.sent_bytes: dict[CollectiveKey, float] = {}
        self._device, self._storages = mesh.device, dict[int, int]()  # with their bytes
        self._resized_bytes: Callable[[], int] = lambda: 0
        handles = {name: getattr(mesh, name).handle for name in _GROUPS}
        self._groups = {handle.group_name: name for name, handle in handles.items() if handle}

    def restart(self, resized: Iterable[Tensor], resized_bytes: Callable[[], int]) -> None:
        """Forget all but the tensors that are alive. The memory of some comes and goes with no operator to see."""
        for key in (id(tensor.untyped_storage()) for tensor in resized):
            self.live_bytes -= self._storages[key]
            self._storages[key] = 0
        self._resized_bytes = resized_bytes
        self.peak_bytes, self.calls, self.sent_bytes = self.live_bytes, Counter(), {}

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if operator.namespace == "c10d":
            self._count(operator._opname, args)
        result = operator(*args, **(kwargs or {}))
        for tensor in _tensors(result):
            if tensor.device == self._device and not tensor.is_sparse:
                self._hold(tensor.untyped_storage())
        return result

    def _count(self, operator: str, args: Any) -> None:
        name, argument_index, rounds = _COLLECTIVES[operator]
        group = dist.ProcessGroup.unbox(next(arg for arg in args if isinstance(arg, torch.ScriptObject)))
        size = sum(tensor.nbytes for tensor in _tensors(args[argument_index]))
        key = CollectiveKey(self._groups[group.group_name], name)
        self.calls[key] += 1
        self.sent_bytes[key] = self.sent_bytes.get(key, 0) + size * (
            1 if rounds is None else rounds * ring(group.size())
        )

    def _hold(self, storage: torch.UntypedStorage) -> None:
        if id(storage) not in self._storages:  # a storage keeps one Python object for as long as it lives
            self._storages[id(storage)] = storage.nbytes()
            self.live_bytes += storage.nbytes()
            self.peak_bytes = max(self.peak_bytes, self.live_bytes + self._resized_bytes())
            weakref.finalize(storage, self._release, id(storage))

    def _release(self, key: int) -> None:
        self.live_bytes -= self._storages.pop(key)


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _tensors(item)
