"""A whole run, as one rank lives it: resume or start, then step, validate and save until it is time to stop."""

import contextlib
import copy
import dataclasses
import gc
import math
import sys
import time
import weakref
from dataclasses import dataclass

from webtext.core.display import Display
from webtext.core.errors import WebtextError
from webtext.core.html.frame import PAGE
from webtext.train import run_folder
from webtext.train.checkpoint.description import Checkpoint
from webtext.train.checkpoint.load import (
    StoredTensors,
    WithNewHead,
    WithNewTokens,
    check_files,
    newest_intact,
    open_weights,
)
from webtext.train.checkpoint.locate import config_of
from webtext.train.checkpoint.retention import prune
from webtext.train.checkpoint.save import Saver
from webtext.train.data.blend import shares
from webtext.train.data.conversations import ChatCorpus
from webtext.train.data.integrity import IntegrityCheck
from webtext.train.data.mixture import Mixture
from webtext.train.evaluate.in_training import score_tasks
from webtext.train.hours import Deadline, until
from webtext.train.launch.signals import StopRequest
from webtext.train.metrics import MetricsLog, drop_rows_after, loss_text, peak_memory_bytes, perplexity, throughput
from webtext.train.model.families import count_parameters, spec_of
from webtext.train.model.randomness import InitialWeights
from webtext.train.optim.schedule import current_rate, ends_stable_phase, planned_rate, rewarm_if_raised, rewarm_steps
from webtext.train.page import write_page
from webtext.train.parallel.mesh import Mesh
from webtext.train.plan.flops import flops_per_token
from webtext.train.resolve import check_corpus, refuse_idle_changes
from webtext.train.sample_text import SAMPLES, Sampler, append_sample
from webtext.train.settings import Settings
from webtext.train.spec import RunSpec
from webtext.train.state import RunState
from webtext.train.step import Diverged, StepResult, Trainer
from webtext.train.trackers import Trackers

_FILE_SYSTEM_LAG = 60  # seconds for which NFS may hide another machine's new file
_HURRIED_SECONDS = 2  # that a save after a signal waits for the check of the token files
_PAGE_INTERVAL = 60  # seconds; the page reads all of metrics.jsonl, and checkpoints can come at every step


@dataclass(frozen=True)
class TrainingResult:
    settings: Settings
    state: RunState
    interrupted: bool


def pretrain(spec: RunSpec, display: Display, mesh: Mesh) -> TrainingResult:
    """Every rank calls this."""
    result, trainer = _run(spec, display, mesh)
    if trainer():  # a module that torch first imports within a step keeps that step's frames in a cycle
        gc.collect()
    return result


def _run(spec: RunSpec, display: Display, mesh: Mesh) -> tuple[TrainingResult, weakref.ref[Trainer]]:
    is_main = mesh.world.rank == 0
    with contextlib.ExitStack() as cleanup:
        stop = cleanup.enter_context(StopRequest())
        if is_main:
            cleanup.enter_context(run_folder.claim(spec.run))
        if spec.deadline:
            spec = _timed(spec, spec.deadline, mesh)
            gc.collect()  # the trial's model
        loop = _Loop(spec, display if is_main else Display(), mesh)
        cleanup.callback(loop.integrity.close)
        checkpoint = loop.load()
        if checkpoint and loop.has_ended():
            refuse_idle_changes(checkpoint, spec.settings, spec.corpus.corpus_id)
            if is_main:  # a crash after the last save would have left these behind
                run_folder.RunRecord.read(spec.run).write(checkpoint.settings, checkpoint.corpus_id, loop.trainer.state)
                loop.write_page()
            return TrainingResult(spec.settings, loop.trainer.state, interrupted=False), weakref.ref(loop.trainer)
        if is_main:
            loop.open_records(cleanup)
        _check_shared_folder(spec, mesh)
        saver = cleanup.enter_context(contextlib.closing(Saver(loop.trainer, spec.corpus, spec.run, loop.saved)))
        try:
            interrupted = loop.train(stop, saver)
        except BaseException as failure:
            if mesh.world.size == 1 or isinstance(failure, Diverged):  # all ranks are here, so a save can be completed
                saver.finish()
            raise
        return TrainingResult(spec.settings, loop.trainer.state, interrupted), weakref.ref(loop.trainer)


def _timed(spec: RunSpec, deadline: Deadline, mesh: Mesh) -> RunSpec:
    """Fix the run's length by a trial, which leaves no trace. So the run is the one that --steps would have given."""
    train = spec.settings.train
    trial = _Loop(spec.with_training(dataclasses.replace(train, steps=sys.maxsize)), Display(), mesh)
    with contextlib.closing(trial.integrity), contextlib.closing(trial.data.batches(trial.trainer.state)) as batches:
        trial.load()
        timed = until(
            deadline, train, lambda vote: trial.trainer.step(next(batches), vote).stop, trial.evaluate, mesh.world
        )
    return spec.with_training(timed)


class _Loop:
    def __init__(self, spec: RunSpec, display: Display, mesh: Mesh) -> None:
        self.spec, self.display, self.mesh, self.config = spec, display, mesh, spec.settings.train
        self.data = Mixture(spec.corpus, spec.settings, mesh)
        self.validates = self.config.validate_every > 0 and self.data.has_validation
        self.last_step = min(self.config.steps, spec.stop_after or self.config.steps)
        self.trainer = Trainer(spec.settings, mesh, spec.corpus.tokenizer.end_of_text)
        self.integrity = IntegrityCheck(self.data.files, mesh.world)
        self.log: MetricsLog | None = None  # only rank 0 has these two
        self.record: run_folder.RunRecord | None = None
        self._next_page = 0.0
        self._sampler: Sampler | None = None
        if self.config.validate_every and self.config.sample_tokens and spec_of(spec.settings.model).is_causal:
            with contextlib.suppress(WebtextError):  # training needs no tokenizer that can decode
                self._sampler = Sampler(spec.corpus)

    def load(self) -> Checkpoint | None:
        """Return the checkpoint that the run resumes from."""
        spec, trainer, say = self.spec, self.trainer, self.display.say
        initial = InitialWeights(trainer.placements, self.config.seed)
        if checkpoint := newest_intact(spec.run, self.mesh.world, say):
            self._resume(checkpoint)
        elif spec.branch_from:
            self._branch(spec.branch_from)
        elif spec.init_from:
            weights = open_weights(spec.init_from, self.mesh.world)
            if isinstance(spec.corpus, ChatCorpus) and spec.corpus.new_tokens:
                weights = WithNewTokens(weights, config_of(spec.init_from), spec.corpus.new_tokens)
            has_head = config_of(spec.init_from).labels == spec.settings.model.labels
            trainer.optimizer.load({"weights": weights if has_head else WithNewHead(weights, initial)})
            say(f"Starting from the weights of {spec.init_from.folder}{'' if has_head else ', with a new head'}.")
        else:
            trainer.optimizer.load({"weights": initial})
        return checkpoint

    def _restore(self, checkpoint: Checkpoint) -> None:
        corpus, optimizer, earlier = self.spec.corpus, self.trainer.optimizer, checkpoint.settings
        check_corpus(checkpoint, corpus, self.config)
        optimizer.load({kind: StoredTensors(checkpoint, kind) for kind in optimizer.kinds})
        self.trainer.state = state = copy.deepcopy(checkpoint.state)
        if not state.tokens:  # it was saved before these were counted
            state.tokens = state.position * earlier.train.sequence_length
            state.flops = state.tokens * flops_per_token(earlier)
        if checkpoint.corpus_id != corpus.corpus_id:
            state.change_corpus()
        elif shares(earlier.data.weights) != self.data.shares or earlier.train.text_share != self.config.text_share:
            state.change_blend()

    def _branch(self, checkpoint: Checkpoint) -> None:
        check_files(checkpoint, self.mesh.world)
        self._restore(checkpoint)
        state = self.trainer.state
        state.branch_off(current_rate(checkpoint.settings.train, state))
        self.display.say(
            f"Branching from {checkpoint.folder}. The learning rate falls from {state.branch_rate:.3g} to "
            f"{planned_rate(self.config, state, self.config.steps):.3g} over {self.config.steps - state.step:,} steps."
        )

    def _resume(self, checkpoint: Checkpoint) -> None:
        self._restore(checkpoint)
        if self.has_ended():
            return
        state = self.trainer.state
        self.display.say(f"Resuming from {checkpoint.folder}.")
        if rewarm_if_raised(checkpoint.settings.train, self.config, state):
            self.display.say(
                f"The new schedule would raise the learning rate from {state.rewarm_rate:.3g} to "
                f"{planned_rate(self.config, state, state.step + 1):.3g} at once, so it warms up again over "
                f"{rewarm_steps(self.config):,} steps."
            )

    def has_ended(self) -> bool:
        return self.trainer.state.step >= self.last_step or self.trainer.state.overfits(self.config.patience)

    def open_records(self, cleanup: contextlib.ExitStack) -> None:
        spec, step = self.spec, self.trainer.state.step
        self.record = run_folder.RunRecord.read(spec.run)
        self.record.begin_at(step)
        self._write_record(self.trainer.state)  # first, since it marks the folder as ours
        trackers = Trackers(self.record, spec.settings, step, self.display.say)
        cleanup.push(lambda failure, *_: trackers.close(failed=failure is not None))
        self._write_record(self.trainer.state)  # now with their ids
        self.log = MetricsLog(spec.run, step, trackers)
        cleanup.callback(self.log.close)
        drop_rows_after(step, spec.run / SAMPLES)
        cleanup.callback(self.write_page)  # however the run ends

    def train(self, stop: StopRequest, saver: Saver) -> bool:
        """Return whether a signal ended it."""
        config, state = self.config, self.trainer.state
        self._introduce()
        if self.spec.init_from and state.step == 0:  # what fine-tuning has to beat
            state.start_loss = self.evaluate()

        batches = self.data.batches(state)
        with contextlib.closing(batches), self.display.progress("train", self.last_step, "steps", state.step) as bar:
            while True:
                saver.poll()
                self.integrity.poll()
                started = time.perf_counter()
                result = self.trainer.step(next(batches), lambda: stop.requested)
                note = self._log_step(result, time.perf_counter() - started)
                if bar:
                    bar.update(state.step, note)

                if _is_due(state.step, config.validate_every) or state.step == config.steps:
                    loss = self.evaluate()
                    if loss is not None:
                        state.record_validation(loss, self.data.has_repeated(state))
                if ends_stable_phase(config, state):
                    state.stable_step = state.step
                ends = self.has_ended() or result.stop
                if ends or state.step in state.kept_steps or _is_due(state.step, config.save_every):
                    stop.requested |= result.stop  # another rank may have had the signal
                    self._save(stop, saver, goes_on=not ends)
                    if self.record and not ends and time.monotonic() >= self._next_page:
                        self.write_page()
                if ends:
                    return result.stop and state.step < self.last_step

    def _save(self, stop: StopRequest, saver: Saver, goes_on: bool) -> None:
        """No checkpoint holds weights from damaged data, unless a signal leaves no time to find out."""
        saver.finish()
        while not (is_checked := self.integrity.finish(_HURRIED_SECONDS)) and not stop.requested:
            pass
        if not all(self.mesh.world.gather_values(is_checked)):
            self.display.say("Saving before all token files have been checked. The next call checks them again.")
        saver.start(goes_on)

    def saved(self, state: RunState) -> None:
        self._write_record(state)
        prune(self.spec.run, self.config.keep_checkpoints, state.kept_steps)

    def _write_record(self, state: RunState) -> None:
        assert self.record
        self.record.write(self.spec.settings, self.spec.corpus.corpus_id, state)

    def write_page(self) -> None:
        self._next_page = time.monotonic() + _PAGE_INTERVAL
        try:
            write_page(self.spec.run)
        except Exception as error:  # no fault of a picture is worth a run
            self.display.say(f"Cannot write {self.spec.run / PAGE}, which does not affect the run: {error!r}")

    def _introduce(self) -> None:
        model, config, layout = self.spec.settings.model, self.config, self.mesh.layout
        state = self.trainer.state
        epochs = (state.position + (config.steps - state.step) * config.batch_size) / self.data.sequences
        ranks = (
            f"{layout.ranks} {self.mesh.device.type} ranks ({layout})" if layout.ranks > 1 else self.mesh.device.type
        )
        self.display.say(
            f"Training {model.name} ({count_parameters(model):,} parameters) on {ranks} in {config.precision}: "
            f"{config.steps:,} steps of {config.batch_size:,} x {config.sequence_length:,} tokens, {epochs:.3g} epochs."
        )
        if model.labels:
            what = f"one of {', '.join(model.labels)}" if len(model.labels) > 1 else "a number"
            self.display.say(f"It learns each document's {config.label}, which is {what}.")
        for source, count in self.data.final_epochs(state).items():
            note = ", and no validation text" if source in self.data.unvalidated else ""
            self.display.say(
                f"  {source}: {float(self.data.shares[source]):.1%} of the blend, {count:.3g} epochs{note}"
            )
        if not self.data.has_validation:
            what = "blend" if self.data.shares else "corpus"
            self.display.say(f"The {what} has no validation text, so there is no validation and no early stopping.")

    def _log_step(self, result: StepResult, seconds: float) -> str:
        """Log a step, and return a note for the progress display."""
        state, settings = self.trainer.state, self.spec.settings
        state.record_step(result.loss, settings.step_tokens, settings.step_tokens * flops_per_token(settings))
        row = {"loss": result.loss, "grad_norm": result.grad_norm, "lr": result.lr}
        if settings.model.experts:
            row["balance_loss"] = result.balance_loss
        if settings.train.precision == "fp16":
            row["loss_scale"] = state.loss_scale
        row |= {"parameters": count_parameters(settings.model), "tokens": state.tokens, "flops": state.flops}
        row |= self.data.progress(state)
        row |= throughput(settings, self.mesh.device, seconds)
        row["peak_memory_bytes"] = peak_memory_bytes(self.mesh.device)
        if self.log:
            self.log.write(state.step, row)
        use = f", {row['mfu']:.0%} MFU" if "mfu" in row else ""
        return f"loss {result.loss:.3f}, {row['tokens_per_second']:,.0f} tokens/s{use}"

    def evaluate(self) -> float | None:
        """Validate, score the tasks and write a sample. Return the validation loss, if there is one."""
        loss = self._validate() if self.validates else None
        self._score_tasks()
        if self._sampler:
            sample = self._sampler.sample(self.trainer)
            if self.log:
                append_sample(self.spec.run, sample)
        return loss

    def _validate(self) -> float:
        step = self.trainer.state.step
        loss, by_source = self.data.validate(self.trainer.evaluate)
        if not math.isfinite(loss):
            raise Diverged("validation loss", step)
        if self.log:
            row = {f"validation_loss/{source}": value for source, value in by_source.items()}
            perplexity_field = {} if self.spec.settings.model.labels else {"validation_perplexity": perplexity(loss)}
            self.log.write(step, {"validation_loss": loss} | perplexity_field | row)
        parts = "".join(f"; {source} {value:.4f}" for source, value in by_source.items())
        self.display.say(f"step {step:,}: validation {loss_text(loss, self.spec.settings.model)}{parts}")
        return loss

    def _score_tasks(self) -> None:
        step, row = self.trainer.state.step, score_tasks(self.spec.tasks, self.trainer)
        if row and self.log:
            self.log.write(step, row)
            scores = ", ".join(f"{name} {row[f'accuracy/{name}']:.1%}" for name in self.spec.tasks)
            self.display.say(f"step {step:,}: accuracy on {scores}")


def _is_due(step: int, interval: int) -> bool:
    return interval > 0 and step % interval == 0


def _check_shared_folder(spec: RunSpec, mesh: Mesh) -> None:
    """Find out now, and not from a checkpoint with holes, that a machine has a RUN of its own."""
    mesh.world.barrier()
    deadline = time.monotonic() + _FILE_SYSTEM_LAG
    while not (spec.run / run_folder.RUN_FILE).exists():
        if time.monotonic() > deadline:
            raise WebtextError(f"Rank {mesh.world.rank} cannot see {spec.run}. Put --out on a shared file system.")
        time.sleep(1)
