"""Pickles for the worker processes, on the side that has Beam."""

import hashlib
import inspect
import io
import os
import pickle
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
from apache_beam.internal import cloudpickle_pickler as beam_pickler

from webtext.curate.filters.custom import module_file


def dumps(request: object) -> bytes:
    _RequestPickler(file := io.BytesIO()).dump(request)
    return file.getvalue()


class _RequestPickler(cloudpickle.Pickler):
    """A user's objects take Beam's pickler, which knows locks, and does not reset a class that was loaded before.

    Our own steps do not, since a worker must import Beam to load a lambda from such a pickle.
    """

    def reducer_override(self, part: object) -> Any:
        if getattr(type(part), "holds_user_objects", False):
            return pickle.loads, (beam_pickler._dumps(part),)
        return super().reducer_override(part)


def code_hash(given: object) -> str:
    """An object from a script or notebook is pickled with its code, and one from a module by its name alone."""
    digest = hashlib.sha256(beam_pickler.dumps(given))
    (finder := _ModuleFinder()).dump(given)
    for _, file in sorted(finder.files.items()):
        digest.update(Path(file).read_bytes())
    return digest.hexdigest()


class _ModuleFinder(beam_pickler.cloudpickle.Pickler):
    """Notes the source file of each module that a pickle names, such as that of a function in a `partial`."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.files: dict[str, str] = {}

    def persistent_id(self, part: object) -> None:
        if isinstance(part, ModuleType | FunctionType | type) and (module := inspect.getmodule(part)):
            file = module_file(module)
            if module.__name__ != "__main__" and file.endswith(".py") and os.path.isfile(file):
                self.files[module.__name__] = file
