"""Temporary changes to libraries that offer no setting for what we need."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam
import grpc
from apache_beam.runners.worker import sdk_worker
from apache_beam.utils.interactive_utils import is_in_ipython


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def mend_ipython() -> None:
    """Under IPython, Beam loads its interactive tools to number each transform's label. They fail with pandas 3."""
    if is_in_ipython():
        try:
            import apache_beam.runners.interactive.interactive_environment  # noqa: F401
        except (AttributeError, ImportError):
            beam.pipeline.alter_label_if_ipython = lambda transform, pvalueish: None


def loopback_only() -> contextlib.AbstractContextManager[None]:
    """Beam's gRPC servers have no authentication, and would listen on every interface."""
    make_server = grpc.server

    def server(*args: Any, **options: Any) -> grpc.Server:
        made = make_server(*args, **options)
        bind = made.add_insecure_port
        made.add_insecure_port = lambda address: bind(f"127.0.0.1:{address.rpartition(':')[2]}")
        return made

    return replaced(grpc, "server", server)


@contextlib.contextmanager
def printing_failures(write: Callable[[str], None]) -> Iterator[None]:
    """Beam's worker prints each traceback to standard error, past all logging. The driver gets it anyway."""
    vars(sdk_worker)["print"] = lambda text, **_: write(text)
    try:
        yield
    finally:
        vars(sdk_worker).pop("print", None)
