"""Calling `webtext compare`, with models that train in a moment."""

import json

from webtext import main

SMALL = [f"--set=model.{key}" for key in ("layers=1", "hidden=32", "heads=2", "context=32")]
SMALL += ["--set=train.batch_size=4"]
QUICK = ["--train", "--steps", 6, "--seeds", 2, "--limit", 20, *SMALL]


def compare(capsys, *arguments, status=0):
    capsys.readouterr()
    assert main(["compare", *map(str, arguments)]) == status
    printed = capsys.readouterr()
    return printed.err if status else json.loads(printed.out) if "--json" in arguments else printed.out
