"""One call of `webtext dataset`: claim the folders, submit the jobs, and publish what they made."""

import contextlib
import dataclasses
import functools
import uuid
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from webtext.core.display import Display
from webtext.core.storage import Location
from webtext.curate import compiled
from webtext.curate.demo.web import serve_demo
from webtext.curate.extract.sandbox import close_idle_sandboxes
from webtext.curate.filters.base import Filter, UserFiles
from webtext.curate.removals import Removals
from webtext.curate.sources.inputs import InputFile
from webtext.curate.sources.overview import some_of
from webtext.curate.stages.after_dedup import corpus_stages
from webtext.curate.stages.custom import CustomStage
from webtext.pipelines.engine.graph import count_shuffles
from webtext.pipelines.engine.processes import MACHINE_POOL
from webtext.pipelines.engine.shared_filters import SharedFilter, SharedFilters
from webtext.pipelines.engine.shared_removals import share_removals
from webtext.pipelines.engine.stage import Stage
from webtext.pipelines.engine.state import State, Workspace
from webtext.pipelines.engine.status import JobStatus, Timing
from webtext.pipelines.engine.summaries import Columns, Inputs, Report
from webtext.pipelines.engine.units import batches
from webtext.pipelines.folders import Need, claim_folders, keeping_engine
from webtext.pipelines.forecast import Forecast, forecast
from webtext.pipelines.jobs import DamagedCache, run_job
from webtext.pipelines.origins import note_inputs
from webtext.pipelines.publish import publish_corpus, publish_ledger
from webtext.pipelines.purge import purge_if_pending, save_removals
from webtext.pipelines.recipe import Plan, Shared, recipe
from webtext.pipelines.replacing import corpus_inputs, file_inputs, is_finished, refuse_to_leave_out, remember_inputs
from webtext.pipelines.runners.choice import make_runner
from webtext.pipelines.runners.log import runner_log
from webtext.pipelines.runners.runner import Runner
from webtext.pipelines.stages.index import Indexes
from webtext.pipelines.stages.listed import unused_lines
from webtext.pipelines.stages.product import Product, Provenance, product_of
from webtext.pipelines.stages.remove import taken
from webtext.pipelines.stages.score import described
from webtext.pipelines.stages.tokenizer import share_tokenizer

Kind = TypeVar("Kind", bound=Filter)

SMALL_BYTES = 2_000_000  # of input
SMALL_RECORDS = 10_000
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
        runner, space = stack.enter_context(started(out, work_dir, workers, beam_flags))
        made_from, is_trial = file_inputs(inputs) + corpus_inputs(plan.input_corpora), plan.sample and is_finished(out)
        if not (plan.replace or plan.until or plan.sample):
            refuse_to_leave_out(out, made_from, inputs)
        purge_if_pending(out, space.work, removals := Removals.of_corpus(out))
        settings, removals = keeping_engine(plan.settings, space.work), removals | plan.removals
        plan = dataclasses.replace(plan, settings=settings, removals=removals)
        if notice := compiled.notice():
            display.say(notice)
        if not inputs:
            display.say("No input was given, so this is the demo: a small web, served on loopback.")
            inputs, settings = stack.enter_context(serve_demo(space.work / "demo", plan.settings))
            plan = dataclasses.replace(plan, settings=settings)
        if not is_trial:
            (out / "work" / "settings.json").write_json(plan.filters.for_manifest(plan.settings))
        note_inputs(out, inputs, beside_earlier=bool(plan.sample or plan.until))

        is_small = all(file.location.is_local for file in inputs) and sum(file.size for file in inputs) < SMALL_BYTES
        is_small &= sum(manifest.counts["records"] for _, manifest in plan.against) < SMALL_RECORDS
        start = State(space, JobStatus(space.folder), runner.bundles, is_small=is_small)
        sources, shared, provenance = _prepare(start, inputs, plan)
        state = run_stages(runner, list(recipe(plan, sources, shared, provenance, runner)), start, display)
        new = taken(state)
        lasting = (removals | new.removals).lasting()
        if not is_trial:
            save_removals(lasting, out, purge=bool(len(new.rows)))
        if plan.reaches("dedup") and not plan.sample:
            warn_of_unused(state, removals, display)

        product, timings = product_of(state, provenance), [entry for entry in state.log if isinstance(entry, Timing)]
        (out / "work" / "counts.json").write_json(product.counts)
        (out / "work" / "timings.json").write_json([{key: getattr(t, key) for key in _TIMING_FIELDS} for t in timings])
        predicted = forecast(space, product, timings, runner.workers, plan.settings.fetch) if plan.sample else None
        indexed = {str(folder): folder for folder, _ in plan.against}
        if product.manifest is None or is_trial:
            report = state.get(Report).html if product.manifest else None
            ledger = publish_ledger(out, space.store, product.files, report)
        else:
            publish_corpus(out, space.store, product.files, product.manifest, state.get(Report).html, display.say)
            remember_inputs(out, made_from)
            ledger, indexed[""] = out / "ledger", out
        _publish_indexes(state, indexed, display)
        purge_if_pending(out, space.work, lasting)
        return Outcome(product, ledger, predicted)


@contextlib.contextmanager
def started(
    out: Location, work_dir: Location | None, workers: int | None, beam_flags: Sequence[str], need: Need = Need.PAGES
) -> Iterator[tuple[Runner, Workspace]]:
    with contextlib.ExitStack() as stack:
        stack.callback(close_idle_sandboxes)  # those of workers that are threads of this process
        stack.callback(MACHINE_POOL.close_idle)
        runner = make_runner(beam_flags, workers)
        try:
            space = Workspace(stack.enter_context(claim_folders(out, work_dir, need)), uuid.uuid4().hex)
            stack.callback(_delete_if_possible, space.folder)
            log = stack.enter_context(runner_log(space.work))
        finally:
            stack.callback(runner.close)  # the workers stop before the folders are free
        runner.open(log)
        yield runner, space


def _prepare(state: State, inputs: list[InputFile], plan: Plan) -> tuple[tuple[str, ...], Shared, Provenance]:
    """Hand the user's files to the workers. They are checked first, so that no run fails on them after days."""
    filters, scorers, stages = None, [], []
    if plan.reaches("clean"):
        tokenizer = share_tokenizer(state, plan.settings)
        filters = SharedFilters.share(state, plan.filters, tokenizer.for_workers)
        scorers = [_share(state, scorer.name, scorer, plan.filters.files) for scorer in plan.scorers]
        stages = [_share(state, name, stage, plan.filters.files) for name, stage in corpus_stages(plan.settings)]
    state.put(Inputs(inputs))
    state.put(Columns([column for scorer in plan.scorers for column in scorer.columns]))
    shared = Shared(filters, scorers, stages, share_removals(state, plan.removals))
    settings = plan.filters.for_manifest(plan.settings)
    for stage in (shared.filter for shared in stages if isinstance(shared.filter, CustomStage)):
        settings.setdefault("custom", {})[stage.name] = stage.recorded
    if scores := described(plan.settings, scorers):
        settings["score"] = scores
    lineage = [manifest.as_parent("input") for _, manifest in plan.input_corpora]
    lineage += [manifest.as_parent("against") for _, manifest in plan.against]
    provenance = Provenance(settings, plan.filters.benchmarks, lineage)
    return tuple(dict.fromkeys(file.source for file in inputs)), shared, provenance


def _share(state: State, name: str, unprepared: Kind, files: UserFiles) -> SharedFilter[Kind]:
    return SharedFilter.share(state, name, unprepared, unprepared.prepare(files))


def _publish_indexes(state: State, folders: dict[str, Location], display: Display) -> None:
    built = state.get(Indexes).built
    for name in built.keys() & folders.keys():
        try:
            built[name].publish(state.space.store, folders[name])
        except OSError as error:
            display.say(
                f"Warning: the index of {folders[name]} cannot be stored there ({error}). It is built when needed."
            )


def warn_of_unused(state: State, removals: Removals, display: Display) -> None:
    if unused := unused_lines(state, removals):
        display.say(f"Warning: no record matches {some_of(unused)}.")


def run_stages(runner: Runner, stages: list[Stage], state: State, display: Display) -> State:
    try:
        return _run(runner, stages, state, display)
    except DamagedCache as damage:
        display.say(f"Warning: {damage} The whole cache is now checked, and what is damaged is made again.")
        return _run(runner, stages, dataclasses.replace(state, check_hashes=True), display)


def _run(runner: Runner, stages: list[Stage], state: State, display: Display) -> State:
    """One job does it all, unless that would be too long for the runner."""
    shuffles = functools.partial(count_shuffles, is_small=state.is_small)
    for some in batches(stages, shuffles, runner.most_shuffles) if runner.most_shuffles else [stages]:
        state = _run_with_rounds(runner, some, state, display)
    return state


def _run_with_rounds(runner: Runner, stages: Sequence[Stage], state: State, display: Display) -> State:
    """If a stage needs rounds, each is a job, and one more goes on from that stage."""
    state = run_job(runner, stages, state, display)
    while state.halted_by:
        stages = stages[[stage.label for stage in stages].index(state.halted_by) :]
        state = run_job(runner, [stages[0].next_round(is_first=True)], state, display)
        while state.halted_by:
            state = run_job(runner, [stages[0].next_round(is_first=False)], state, display)
        state = run_job(runner, stages, state, display)
    return state


def _delete_if_possible(folder: Location) -> None:
    with contextlib.suppress(OSError):  # the next run deletes it too
        folder.delete_folder()
