"""Scoring tasks with the model as it is being trained, on its own ranks and layout."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import torch
from torch import Tensor

from webtext.core.errors import require
from webtext.corpus.tasks.layouts import Question
from webtext.corpus.tasks.questions import read_lambada, read_task, with_examples
from webtext.train.arguments import RunArguments
from webtext.train.data.corpus import TokenizedCorpus
from webtext.train.evaluate.scoring import Query, Score
from webtext.train.evaluate.tasks import Task, sample_of
from webtext.train.infer.network import LOGIT_ROWS
from webtext.train.infer.vocabulary import Vocabulary
from webtext.train.model.packing import Rows
from webtext.train.model.transformer import Transformer
from webtext.train.parallel.loss import sum_type
from webtext.train.settings import TrainConfig
from webtext.train.step import DTYPES, Trainer

_LOGGED = ("accuracy", "normalized_accuracy", "perplexity")
# For each token: its id, whether it begins a text, its target, and that target's place among the results, or -1.
_Row = list[tuple[int, bool, int, int]]


def read_tasks(arguments: RunArguments, corpus: TokenizedCorpus, train: TrainConfig) -> dict[str, Task]:
    files: list[tuple[str, Path, Callable[[Path], list[Question]]]]
    files = [(Path(file).stem, Path(file), read_task) for file in arguments.task]
    files += [("lambada", Path(arguments.lambada), read_lambada)] if arguments.lambada else []
    tasks, vocabulary = dict[str, Task](), functools.cache(lambda: Vocabulary(corpus))
    for name, path, read in files:
        require(name not in tasks, f"Two tasks would be logged as {name}. Rename {path}.")
        questions = with_examples(sample_of(read(path), train.task_questions), [], shots=0, seed=0)
        tasks[name] = Task(path, questions, vocabulary(), train.sequence_length)
    return tasks


def score_tasks(tasks: Mapping[str, Task], trainer: Trainer) -> dict[str, float]:
    """Return the fields of a row in metrics.jsonl. Every rank must call this."""
    figures = {name: task.figures(_scores(task.queries(), trainer)) for name, task in tasks.items()}
    return {f"{key}/{name}": measures[key] for name, measures in figures.items() for key in _LOGGED if key in measures}


def _scores(queries: list[Query], trainer: Trainer) -> Iterator[Score]:
    """A pipeline's micro-batches all have one shape, so texts are packed into sequences, with a mask between them."""
    train, mesh = trainer.settings.train, trainer.mesh
    rows = _packed(queries, train.sequence_length)
    rows += [[]] * (-len(rows) % (train.micro_batch_size * mesh.data.size))  # replicas may share experts
    local_rows = [_padded(row, train.sequence_length) for row in rows[mesh.data.rank :: mesh.data.size]]
    sizes = [len(continuation) for query in queries for continuation in query.continuations]
    results = torch.zeros(sum(sizes), 2, dtype=torch.float64, device=mesh.device)

    def forward(model: Transformer, x: Tensor, micro_batch: Tensor, key: int) -> Tensor:
        tokens, begins, targets, places = micro_batch.unbind(2)
        packing = Rows(tokens, model.config, DTYPES[train.precision], begins)
        x, _ = model(tokens.flatten() if model.stage.is_first else x, packing)
        if model.stage.is_last:
            for scored in (places.flatten() >= 0).nonzero()[:, 0].split(LOGIT_ROWS):
                loss_and_hit = _loss_and_hit(model, x[scored], targets.flatten()[scored])
                results[places.flatten()[scored]] = loss_and_hit.double() * (mesh.tensor.rank == 0)
        return x

    trainer.infer(torch.tensor(local_rows, device=mesh.device).split(train.micro_batch_size), forward)
    return (Score(part[:, 0], bool(part[:, 1].all())) for part in mesh.world.all_reduce(results).cpu().split(sizes))


def _packed(queries: Iterable[Query], length: int) -> list[_Row]:
    rows: list[_Row] = [[]]
    places = itertools.count()
    for context, continuations in queries:
        for continuation in continuations:
            pairs = list(itertools.pairwise(context + continuation))
            if len(rows[-1]) + len(pairs) > length:
                rows.append([])
            for at, (token, target) in enumerate(pairs):
                rows[-1].append((token, at == 0, target, next(places) if at + 1 >= len(context) else -1))
    return rows


def _padded(row: _Row, length: int) -> _Row:
    """The padding is one text, since each costs a GPU's attention time and memory."""
    return row + [(0, at == 0, 0, -1) for at in range(length - len(row))]


def _loss_and_hit(model: Transformer, x: Tensor, targets: Tensor) -> Tensor:
    """Return [tokens, 2]: the loss of each target, and whether it was the likeliest token."""
    output = model.output_layer
    logits = (x @ output.weight.t()).to(sum_type(x.dtype))
    is_target = torch.arange(logits.shape[1], device=x.device) + output.first_row == targets[:, None]
    local_stats = torch.stack([logits.logsumexp(1), logits.amax(1), logits.where(is_target, 0).sum(1)])
    log_sums, peaks, wanted = model.mesh.tensor.all_gather(local_stats[None]).unbind(1)
    return torch.stack([log_sums.logsumexp(0) - wanted.sum(0), wanted.sum(0) == peaks.amax(0)], 1)
