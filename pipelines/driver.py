"""One call of `webtext dataset`: claim the folders, submit the jobs, and publish what they made."""

import contextlib
import dataclasses
import itertools
import uuid
from collections.abc import Sequence
from typing import NamedTuple

from webtext.core.display import Display
from webtext.core.errors import WebtextError
from webtext.core.storage import Location
from webtext.curate.demo.web import serve_demo
from webtext.curate.extract.sandbox import close_idle_sandboxes
from webtext.curate.sources.inputs import InputFile
from webtext.pipelines.cache.state import State, Workspace
from webtext.pipelines.folders import claim_folders, keeping_engine
from webtext.pipelines.forecast import Forecast, forecast
from webtext.pipelines.graph.stage import Stage
from webtext.pipelines.jobs import DamagedCache, run_job
from webtext.pipelines.origins import note_inputs
from webtext.pipelines.publish import publish_corpus, publish_ledger
from webtext.pipelines.recipe import Plan, recipe
from webtext.pipelines.runners.flags import make_runner
from webtext.pipelines.runners.runner import Runner
from webtext.pipelines.stages.facts import Inputs, Report
from webtext.pipelines.stages.fetch import Download, Fetch
from webtext.pipelines.stages.product import Product, Recorded, product_of
from webtext.pipelines.stages.shared_filters import SharedFilters
from webtext.pipelines.stages.tokenizer import share_tokenizer
from webtext.pipelines.status import JobStatus, Timing

_TIMING_FIELDS = ("stage", "step", "units", "units_run", "seconds", "unit_seconds", "bytes_written")


class Outcome(NamedTuple):
    product: Product
    ledger: Location
    forecast: Forecast | None


def curate_into(
    out: Location,
    work_dir: Location | None,
    inputs: list[InputFile],
    plan: Plan,
    workers: int | None,
    beam_flags: Sequence[str],
    display: Display,
) -> Outcome:
    """`inputs` are in the order of their priority. With none, this is the demo."""
    with contextlib.ExitStack() as stack:
        stack.callback(close_idle_sandboxes)  # those of workers that are threads of this process
        runner = make_runner(beam_flags, workers)
        try:
            space = Workspace(stack.enter_context(claim_folders(out, work_dir)), uuid.uuid4().hex)
            stack.callback(_delete_if_possible, space.folder)
        finally:
            stack.callback(runner.close)  # the workers stop before the folders are free
        plan = dataclasses.replace(plan, settings=keeping_engine(plan.settings, out, space.work))
        if not inputs:
            display.say("No input was given, so this is the demo: a small web, served on loopback.")
            inputs, settings = stack.enter_context(serve_demo(space.work / "demo", plan.settings))
            plan = dataclasses.replace(plan, settings=settings)
        (out / "work" / "settings.json").write_json(plan.filters.for_manifest(plan.settings))
        note_inputs(out, inputs)

        start = State(space, JobStatus(space.folder), runner.bundles)
        stages, recorded = _prepare(start, inputs, plan, runner)
        try:
            state = _run(runner, stages, start, plan, display)
        except DamagedCache as damage:
            display.say(f"Warning: {damage} The whole cache is now checked, and what is damaged is made again.")
            state = _run(runner, stages, dataclasses.replace(start, check_hashes=True), plan, display)

        product, timings = product_of(state, recorded), [entry for entry in state.log if isinstance(entry, Timing)]
        (out / "work" / "counts.json").write_json(product.counts)
        (out / "work" / "timings.json").write_json([{key: getattr(t, key) for key in _TIMING_FIELDS} for t in timings])
        predicted = forecast(space, product, timings, runner.workers, plan.settings.fetch) if plan.sample else None
        if product.manifest is None:
            return Outcome(product, publish_ledger(out, space.store, product.files), predicted)
        publish_corpus(out, space.store, product.files, product.manifest, state.get(Report).html)
        return Outcome(product, out / "ledger", predicted)


def _prepare(state: State, inputs: list[InputFile], plan: Plan, runner: Runner) -> tuple[list[Stage], Recorded]:
    """Hand the user's files to the workers. They are checked first, so that no run fails on them after days."""
    sources, filters = tuple(dict.fromkeys(file.source for file in inputs)), None
    if plan.reaches("clean"):
        tokenizer = share_tokenizer(state, plan.settings)
        filters = SharedFilters.share(state, plan.filters, tokenizer.file, tokenizer.info.end_of_text)
    state.put(Inputs(inputs))
    recorded = Recorded(plan.filters.for_manifest(plan.settings), plan.filters.benchmarks)
    return list(recipe(plan, sources, filters, recorded, runner.is_local)), recorded


def _run(runner: Runner, stages: list[Stage], state: State, plan: Plan, display: Display) -> State:
    """One job does it all, unless links need downloading. Then each round is a job, and one more does the rest."""
    state = run_job(runner, stages, state, display)
    for number in itertools.count():
        if not state.halted:
            break
        if number == 0:
            display.say(f"{state.table('to_do').rows:,} links will be requested.")
        if number == 0 and runner.advice:
            display.say(runner.advice)
        download, to_do = Download(plan.settings, plan.retry_failed, runner.workers, number == 0), state.table("to_do")
        state = run_job(runner, [download], state, display)
        if state.table("to_do") == to_do:
            raise WebtextError(f"A round of downloads settled none of {to_do.rows:,} links. Run the command again.")
        if not state.halted:
            rest = itertools.dropwhile(lambda stage: not isinstance(stage, Fetch), stages)
            state = run_job(runner, list(rest), state, display)
    return state


def _delete_if_possible(folder: Location) -> None:
    with contextlib.suppress(OSError):  # the next run deletes it too
        folder.delete_folder()
