"""Imports the compiled form of the modules that hold the hot loops. Each has a .pxd file of C types beside it.

A binary has the hash of its source in its name, so an edited module runs as Python until it is built again.
setup.py reads this file too, so it imports only the standard library.
"""

import hashlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import TypeVar

Function = TypeVar("Function", bound=Callable[..., object])

SWITCH = "WEBTEXT_COMPILED"  # 0 runs every module as Python
PACKAGE = "webtext.curate"
_FOLDER = Path(__file__).parent
BINARIES = _FOLDER / "_binaries"  # no source stands there, so no cache key covers them


def core_modules() -> list[str]:
    paths = sorted(_FOLDER.glob("**/*.pxd"))
    return [".".join([PACKAGE, *path.relative_to(_FOLDER).with_suffix("").parts]) for path in paths]


def _file(module: str, suffix: str) -> Path:
    return _FOLDER.joinpath(*module.split(".")[2:]).with_suffix(suffix)


def binary_name(module: str) -> str:
    digest = hashlib.sha256(_file(module, ".py").read_bytes() + _file(module, ".pxd").read_bytes())
    return "_".join([*module.split(".")[2:], digest.hexdigest()[:16]])


def _binary(module: str) -> Path | None:
    if os.environ.get(SWITCH) == "0" or not module.startswith(f"{PACKAGE}.") or not _file(module, ".pxd").is_file():
        return None
    binary = BINARIES / f"{binary_name(module)}{importlib.machinery.EXTENSION_SUFFIXES[0]}"
    return binary if binary.is_file() else None


class _Finder:
    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        binary = _binary(name)
        return importlib.util.spec_from_file_location(name, binary) if binary else None


def prefer_binaries() -> None:
    sys.meta_path.insert(0, _Finder())


def unless_compiled(loop: Function) -> Callable[[Function], Function]:
    """Decorate the twin of a loop that is too slow as Python. Where the loop is compiled, it takes the twin's place."""
    return lambda twin: twin if isinstance(loop, FunctionType) else loop


def notice() -> str | None:
    """Return the line that a run prints if any of the core runs as Python."""
    if all(map(_binary, core_modules())):
        return None
    if os.environ.get(SWITCH) == "0":
        return f"The compiled core is turned off by {SWITCH}=0, so this run is slower. The results are the same."
    return (
        "The core is not compiled, so this run is slower. The results are the same. "
        "To compile it, install webtext again with a C compiler and Python's headers."
    )
