"""Picks the runner that Beam's flags ask for."""

import argparse
from collections.abc import Sequence

from webtext.core.machine import usable_cores
from webtext.pipelines.runners.flags import Flags
from webtext.pipelines.runners.runner import Runner

# DirectRunner would download the Prism binary, with no time-out.
_LOCAL_RUNNERS = ("direct", "fnapi", "switchingdirect", "bundlebaseddirect")


def make_runner(words: Sequence[str], workers: int | None) -> Runner:
    named = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    named.add_argument("--runner", nargs="?", default="DirectRunner", const="")
    name = named.parse_known_args(words)[0].runner.rpartition(".")[2].lower().removesuffix("runner")
    if name in ("portable", "prism", "flink", "spark"):
        from webtext.pipelines.runners.portable import Flink, Portable, Prism, Spark

        return {"prism": Prism, "flink": Flink, "spark": Spark}.get(name, Portable)(Flags(words), workers)
    if name == "dask":
        from webtext.pipelines.runners.dask import DaskCluster  # also defines the --dask_* flags

    (flags := Flags(words)).refuse_unknown()
    options = flags.options
    if name == "dask":
        return DaskCluster(words, options, workers)
    if name in _LOCAL_RUNNERS:
        from webtext.pipelines.runners.local import LocalWorkers

        given = options.direct_num_workers if flags.has("--direct_num_workers") else None
        in_this_process = flags.has("--direct_running_mode") and options.direct_running_mode != "multi_processing"
        return LocalWorkers(words, workers or given or usable_cores(), in_this_process)
    from webtext.pipelines.runners.cluster import Cluster

    return Cluster(words, options.runner, workers or options.max_num_workers or options.num_workers)
