"""Train a GPT on a corpus, in one process or on any mix of tensor, pipeline, data and expert parallelism.
The same command resumes a run, on this layout or another."""

import argparse
import functools
import importlib.util

from curate.errors import require
from train.presets import PRESETS
from train.settings import PretrainSettings
from webtext.progress import Progress, say
from webtext.settings import add_settings_arguments, load_settings

_LAYOUT_FLAGS = {
    "tp": "ranks that split each layer",
    "pp": "ranks that split the layers into pipeline stages",
    "dp": "replicas that split each batch (under a launcher: all remaining ranks)",
    "ep": "replicas that share out the experts of model.experts; divides --dp",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", required=True, metavar="DIR", help="a corpus made by `webtext dataset`")
    parser.add_argument("--out", required=True, metavar="RUN", help="the folder for metrics and checkpoints")
    parser.add_argument(
        "--model", metavar="NAME", help=f"a Hugging Face config.json, or one of: {', '.join(PRESETS)} (default: tiny)"
    )
    parser.add_argument("--steps", type=int, metavar="N", help="the length of the run and of its schedule")
    parser.add_argument("--stop-after", type=int, metavar="N", help="save and exit at step N, on the same schedule")
    parser.add_argument(
        "--init-from", metavar="MODEL", help="start from the weights of a run, a checkpoint or a Hugging Face GPT-2"
    )
    add_settings_arguments(parser)
    layout = parser.add_argument_group("layout", "There are tp x pp x dp ranks. Each size defaults to 1.")
    for name, meaning in _LAYOUT_FLAGS.items():
        layout.add_argument(f"--{name}", type=int, metavar="N", help=meaning)
    layout.add_argument(
        "--zero", type=int, choices=(0, 1, 2), help="shard over the replicas: 1 optimizer state, 2 gradients too"
    )


def run(args: argparse.Namespace) -> int:
    flags = {f"parallel.{name}": getattr(args, name) for name in (*_LAYOUT_FLAGS, "zero")}
    given: object = load_settings(PretrainSettings, args, flags | {"model.name": args.model, "train.steps": args.steps})

    from train.display import Display
    from train.launch.machine import Machine
    from train.launch.ranks import run_on_ranks
    from train.loop import pretrain, summary
    from train.resolve import resolve_job

    machine = Machine.detect()
    leads = machine.launcher is None or machine.launcher.rank == 0
    display = Display(say, Progress) if leads else Display()
    job = resolve_job(given, machine, args.data, args.out, args.stop_after, args.init_from, display.say)
    require(
        not job.settings.train.tensorboard or importlib.util.find_spec("tensorboard") is not None,
        "train.tensorboard needs TensorBoard. Run: pip install tensorboard",
    )
    outcome = run_on_ranks(functools.partial(pretrain, job, display), job.settings.parallel, machine)
    if leads:
        print(summary(job, outcome))
    return 0
