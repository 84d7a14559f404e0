"""Write a folder that is ready for the Hugging Face Hub: the kept documents, and a card. Nothing is uploaded.

Give the card your licence and contact with --set card.license=... --set card.contact=...
"""

import argparse

from webtext.core.progress import say
from webtext.settings import add_settings_arguments, assignments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", metavar="CORPUS", help="a finished corpus")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--replace", action="store_true", help="replace another published corpus, or an edited card")
    add_settings_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from webtext.api.sharing import publish

    publish(args.corpus, args.out, config=args.config, settings=assignments(args), replace=args.replace)
    say(f"Read the card in {args.out}, and then upload the folder: hf upload OWNER/NAME {args.out} --repo-type dataset")
    return 0
