"""Offer this machine's cores to a Flink task manager or a Spark worker that runs on it. It runs until it is stopped."""

import argparse
import contextlib

from webtext.core.errors import require
from webtext.core.progress import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=50000, help="on loopback (default: %(default)s)")


def run(args: argparse.Namespace) -> int:
    require(0 <= args.port < 65536, "--port must be from 0 to 65535.")
    from webtext.api.curation import importing_beam

    with importing_beam():
        from webtext.pipelines.runners.pool import serve_workers

    with contextlib.suppress(KeyboardInterrupt):
        serve_workers(args.port, say)
    return 0
