"""The version of a module: a hash of all the code, data files and libraries that its results can depend on."""

import functools
import hashlib
import importlib.metadata
import re
import unicodedata
from pathlib import Path

_ROOT = Path(__file__).parents[3]
_IMPORT = re.compile(r"^ *(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)
# These carry work and bytes about, and cannot change a result.
_PLUMBING = (
    *("webtext.core.errors", "webtext.core.storage"),
    *(f"webtext.pipelines.engine.{name}" for name in ("failures", "stage", "status", "step")),
)
# The packages that can change a result, by the name under which we import them.
LIBRARIES = {
    "chardet": ["chardet"],
    "datasketch": ["datasketch"],
    "duckdb": ["duckdb"],
    "fasttext": ["fasttext-community"],
    "ftfy": ["ftfy"],
    "gigatoken": ["gigatoken"],
    "idna": ["idna"],
    "langdetect": ["langdetect"],
    "lxml": ["lxml"],
    "numpy": ["numpy"],
    "orjson": ["orjson"],
    "publicsuffixlist": ["publicsuffixlist"],
    "pyarrow": ["pyarrow"],
    "pypdfium2": ["pypdfium2"],
    "regex": ["regex"],
    "resiliparse": ["resiliparse"],
    "scipy": ["scipy"],
    "selectolax": ["selectolax"],
    "tokenizers": ["tokenizers"],
    "transformers": ["transformers"],
    "trafilatura": ["trafilatura", "lxml"],
    "warcio": ["warcio"],
}


@functools.cache
def code_version(module: str) -> str:
    sources, libraries = dependencies(module)
    packages = sorted({package for name in libraries for package in LIBRARIES.get(name, ())})
    digest = hashlib.sha256(repr([*map(_installed, packages), unicodedata.unidata_version]).encode())
    data = {file for folder in {source.parent for source in sources} for file in _data_files(folder)}
    for file in sorted(sources | data):
        digest.update(_hash(file))
    return digest.hexdigest()


def dependencies(module: str) -> tuple[set[Path], set[str]]:
    """Follow the imports, also those inside functions. Return our own files, and the other packages' names."""
    sources, libraries, waiting = set[Path](), set[str](), [module]
    while waiting:
        name = waiting.pop()
        if not name.startswith("webtext."):
            libraries.add(name.partition(".")[0])
        elif not name.startswith(_PLUMBING) and (source := _source(name)) and source not in sources:
            sources.add(source)
            waiting += _imports(source)
    return sources, libraries


@functools.cache
def _source(module: str) -> Path | None:
    path = _ROOT.joinpath(*module.split("."))
    return next((file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()), None)


@functools.cache
def _imports(source: Path) -> list[str]:
    """A name after `import` may be a module too."""
    imports = _IMPORT.findall(source.read_text(encoding="utf-8"))
    inner = (f"{package}.{name}" for package, names, _ in imports for name in re.findall(r"\w+", names))
    return [*(package or whole for package, _, whole in imports), *inner]


@functools.cache
def _data_files(folder: Path) -> list[Path]:
    return [file for file in folder.glob("[!.]*.*") if file.suffix not in (".py", ".pyc")]


@functools.cache
def _hash(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest()


@functools.cache
def _installed(package: str) -> str:
    try:
        return f"{package} {importlib.metadata.version(package)}"
    except importlib.metadata.PackageNotFoundError:  # an extra
        return package
