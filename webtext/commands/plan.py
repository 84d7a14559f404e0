"""Size a training run before paying for it: whether the model fits, how to split it, and how long and how much it
will take. Needs no GPU and no network."""

import argparse
import dataclasses
import json
import math
from pathlib import Path

from webtext.commands.model_flags import Once
from webtext.commands.training_flags import add_layout_arguments, add_model_argument, count, load_training_settings
from webtext.core.errors import WebtextError, require
from webtext.core.progress import say
from webtext.settings import add_settings_arguments, read_fields
from webtext.train.plan.gpus import Gpu, GpuType, built_in, described_gpu, named_gpu
from webtext.train.settings import PretrainSettings, Settings

_MOST_GPUS = 10**7


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument(
        "--gpu",
        default="a100-80gb",
        metavar="NAME",
        help=f"one of {', '.join(built_in())}; a TOML file; or local, to measure this machine (default: %(default)s)",
    )
    parser.add_argument("--gpus", type=count, metavar="N", help="how many (default: tp x pp x dp, or all local ones)")
    parser.add_argument("--tokens", type=count, metavar="N", help="to train on, such as 300B (default: the preset's)")
    parser.add_argument("--price", type=float, metavar="X", help="of one GPU for one hour, in any currency")
    parser.add_argument(
        "--data",
        action=Once,
        metavar="DIR",
        help="a corpus, for the number of epochs and for its vocabulary (default: that of the published model)",
    )
    parser.add_argument(
        "--attention",
        choices=("fused", "unfused"),
        default="fused",
        help="time this trainer's kernels (the default), or Megatron-LM's of 2021",
    )
    parser.add_argument("--law", metavar="DIR", help="the --out of `webtext compare --sizes`: take its scaling law")
    parser.add_argument("--arm", metavar="NAME", help="the arm whose law that is (default: the first)")
    parser.add_argument(
        "--plot", metavar="FILE", help="draw in an SVG file how the speed of each GPU changes with their number"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_settings_arguments(parser)
    add_layout_arguments(parser, "What is not given is searched. A size makes the others 1, as long as that fits.")


def run(args: argparse.Namespace) -> int:
    require(args.price is None or 0 <= args.price < math.inf, f"--price must be 0 or more, not {args.price}.")
    require(not args.plot or args.plot.lower().endswith(".svg"), f"--plot {args.plot} must end in .svg.")
    require(args.arm is None or args.law is not None, "--arm goes with --law.")
    is_fused = args.attention == "fused"
    require(is_fused or args.gpu != "local", "--gpu local measures this trainer, so it takes no --attention unfused.")
    given = load_training_settings(args)

    from webtext.core.storage import Location
    from webtext.corpus.manifest import Manifest
    from webtext.train.depth import depth_of, vocabulary_at
    from webtext.train.length import Budget
    from webtext.train.model.families import require_causal
    from webtext.train.plan.answer import answer
    from webtext.train.plan.law import read_law
    from webtext.train.plan.report import plan_text, scaling_plot
    from webtext.train.plan.search import Search
    from webtext.train.resolve import resolve_settings

    manifest = Manifest.read(Location.parse(args.data)) if args.data else None
    law = None if args.law is None else read_law(args.law, args.arm)
    gpu = None if args.gpu == "local" else dataclasses.replace(_gpu(args.gpu), fuses_attention=is_fused)
    compiles = gpu is not None and gpu.precision == "bf16"  # as in training, from Ampere on
    depth = depth_of(given.model.values.get("name"))
    if depth and manifest:
        tokenizer = dataclasses.replace(
            manifest.tokenizer, vocab_size=vocabulary_at(depth, manifest.tokenizer.vocab_size)
        )
        manifest = dataclasses.replace(manifest, tokenizer=tokenizer)
    precision = gpu.precision if gpu else "fp32"
    settings = resolve_settings(given, precision, manifest, say, compiles=compiles, budget=Budget(args.tokens))
    require_causal(settings.model, "The planner, unlike `webtext pretrain --dry-run`,")
    if args.tokens:
        given = PretrainSettings.from_keys(given.by_key() | {"train.steps": settings.train.steps})
    if depth and "batch_tokens" not in given.train:  # the plan's command gives steps, from which no batch follows
        given = PretrainSettings.from_keys(given.by_key() | {"train.batch_size": settings.train.batch_size})
    gpus = args.gpus or settings.parallel.ranks
    require(gpus <= _MOST_GPUS, f"--gpus must be at most {_MOST_GPUS:,}, not {gpus:,}.")
    if gpu is None:
        gpu, gpus, settings = _local(settings, given, args.gpus)

    search = Search.of(settings, given, gpu)
    if not is_fused:  # Megatron-LM had no sequence parallelism then
        search = dataclasses.replace(search, pinned=search.pinned | {"sequence"})
    plan = answer(search, gpus, given, args.price, args.data, manifest, law)
    print(json.dumps(plan, indent=2) if args.json else plan_text(plan))
    if args.plot and plan["scaling"]:
        Location.parse(args.plot).write_bytes(scaling_plot(plan).encode())
        say(f"The plot is in {args.plot}.")
    if not plan["fits"]:
        raise WebtextError(plan["problem"])
    return 0


def _gpu(name: str) -> Gpu:
    path = Path(name).expanduser()
    if name in built_in() or not (path.is_file() or path.suffix == ".toml"):
        return named_gpu(name)
    return described_gpu(name, read_fields(GpuType, path, "--gpu"))


def _local(settings: Settings, given: PretrainSettings, gpus: int | None) -> tuple[Gpu, int, Settings]:
    from webtext.train.launch.machine import Machine
    from webtext.train.plan.local import measure
    from webtext.train.resolve import resolve_settings

    machine = Machine.detect()
    gpus = gpus or max(machine.gpus, settings.parallel.ranks)
    train = resolve_settings(given, machine.precision, None, lambda _: None, compiles=machine.compiles).train
    settings = dataclasses.replace(settings, train=train)
    say("Measuring this machine, which takes a few seconds. Other work on it will spoil the result.")
    return measure(settings, machine, gpus), gpus, settings
