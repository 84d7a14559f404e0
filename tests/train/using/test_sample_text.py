"""The text that a run writes at each validation."""

import html

import pytest
import torch

from tests.train.rig import loaded, logged, logits_of, pretrain
from tests.train.using.conftest import text_of
from webtext.train.sample_text import SAMPLES, read_samples

SAMPLED = {"train__sample_tokens": 12, "train__steps": 4, "train__validate_every": 2, "train__validation_sequences": 4}


@pytest.fixture(scope="module")
def sampled(two_sources, on_cpus, tmp_path_factory):
    run = tmp_path_factory.mktemp("sampled")
    assert pretrain(two_sources, run, **SAMPLED, model__dropout=0.1) == 0
    return run


def test_a_sample_is_drawn_from_the_model_of_its_step_and_is_on_the_page(sampled):
    model, tokens, generator = loaded(sampled / "checkpoints/step-4"), [256], torch.Generator().manual_seed(0)
    while len(tokens) <= 12 and 256 not in tokens[1:]:
        chances = (logits_of(model, torch.tensor([tokens]))[0, -1].double() / 0.8).softmax(0)
        tokens.append(int(torch.multinomial(chances, 1, generator=generator)))
    first, last = read_samples(sampled)
    assert (first.step, last.step, last.text) == (2, 4, text_of(tokens))
    section = html.unescape((sampled / "report.html").read_text().partition("Sample text")[2])
    assert all(letter in section.partition("</section>")[0] for letter in last.text if letter.isalnum())


def test_sampling_leaves_the_curve_alone_and_a_resumed_run_drops_later_samples(two_sources, sampled, run):
    assert (
        pretrain(two_sources, run, "--stop-after=2", **SAMPLED | {"train__sample_tokens": 0}, model__dropout=0.1) == 0
    )
    (run / SAMPLES).write_text('{"step": 3, "prompt": "", "text": "lost"}\n{"step": 4, "pro')
    assert pretrain(two_sources, run, **SAMPLED) == 0
    assert logged(run) == logged(sampled) and read_samples(run) == read_samples(sampled)[1:]


@pytest.mark.slow
@pytest.mark.parametrize(
    "layout",
    ["--tp=2 --pp=2 --dp=2", "--tp=2 --set=parallel.sequence=true", "--tp=3", "--dp=2 --ep=2", "--dp=2 --zero=3"],
)
def test_every_layout_writes_the_same_text(two_sources, tmp_path, layout):
    for name, flags in (("alone", []), ("split", layout.split())):
        assert pretrain(two_sources, tmp_path / name, *flags, **SAMPLED, model__experts=2 * ("ep" in layout)) == 0
    assert read_samples(tmp_path / "split") == read_samples(tmp_path / "alone") != []
