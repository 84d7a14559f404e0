"""Beam's flags, checked: Beam itself drops a misspelt one with no more than a warning."""

import argparse
from collections.abc import Iterable, Sequence
from typing import NoReturn

from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser

from webtext.core.errors import UsageError, suggestion


class Flags:
    def __init__(self, words: Sequence[str]) -> None:
        parser = _FlagParser(add_help=False, allow_abbrev=False, conflict_handler="resolve")
        for options in PipelineOptions.__subclasses__():
            options._add_argparse_args(parser)
        self.words, self._names = list(words), set(parser._option_string_actions)
        self.options: argparse.Namespace
        self.options, self._unknown = parser.parse_known_args(words)

    def has(self, name: str) -> bool:
        return any(word.partition("=")[0] == name for word in self.words)

    def refuse_unknown(self, of_server: Iterable[str] = ()) -> None:
        """A job server has flags of its own."""
        names, may_be_value = self._names | set(of_server), False
        for word in self._unknown:
            name = word.partition("=")[0]
            if name not in names and (word.startswith("--") or not may_be_value):
                needs_dask = name.startswith("--dask_") and "--dask_client_address" not in names
                remedy = " It needs --runner=DaskRunner." if needs_dask else suggestion(name, sorted(names))
                raise UsageError(f"Unknown Beam flag {name}.{remedy}")
            may_be_value = word in names


class _FlagParser(_BeamArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"Wrong Beam flag: {message}.")
