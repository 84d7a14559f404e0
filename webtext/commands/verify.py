"""Check a corpus: the hash of every file, the totals, and that the tokens are those of the text."""

import argparse

from webtext.core.errors import WebtextError
from webtext.core.progress import Progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a finished corpus")


def run(args: argparse.Namespace) -> int:
    from webtext.core.storage import Location
    from webtext.corpus.manifest import Manifest
    from webtext.corpus.verify import check_files, check_tokens, check_totals

    folder = Location.parse(args.folder)
    manifest = Manifest.read(folder)
    documents = sum(shard.documents for shard in manifest.shards)
    with Progress("hashes", len(manifest.files), "files") as progress:
        faults = list(check_files(folder, manifest, progress.advance))
    if not faults:  # the other checks would stumble over a damaged file
        faults += check_totals(folder, manifest)
        with Progress("tokens", documents, "documents") as progress:
            faults += check_tokens(folder, manifest, progress.advance) if manifest.has_tokens else ()
    if faults:
        listed = "".join(f"\n  {fault}" for fault in faults)
        raise WebtextError(f"{folder} is damaged:{listed}\nRun the same `webtext dataset` command again to rebuild it.")
    tokens = sum(shard.tokens for shard in manifest.shards)
    fit = f"match their {tokens:,} tokens" if manifest.has_tokens else "are those of the ledger"
    print(
        f"OK: {len(manifest.files):,} files match their hashes, {manifest.counts['records']:,} ledger rows add up, "
        f"and {documents:,} documents {fit}."
    )
    return 0
