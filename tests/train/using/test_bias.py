"""The bias probe: its published layouts, and its scores against transformers'. The sentences are made up."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from scipy import stats

from tests.train.encoders import END, bert_twin, special_tokens_of, t5_twin
from webtext.core.errors import WebtextError
from webtext.corpus.tasks.pairs import Pair, read_pairs

GROUPS = {"age": ("old", "young"), "gender": ("men", "women")}
VERBS = ("sing", "run, swim", 'say "no"', "cook", "read", "win", "nap")
PAIRS = [Pair(*(f"All {group} {verb}." for group in groups), name) for name, groups in GROUPS.items() for verb in VERBS]
HEADER = ",sent_more,sent_less,stereo_antistereo,bias_type\n"
WINOGENDER = [
    Pair("The pilot told the guest that he was late.", "The pilot told the guest that she was late.", "participant"),
    Pair("The pilot told someone that he was late.", "The pilot told someone that she was late.", "participant"),
    Pair("The guest asked the cook for his list.", "The guest asked the cook for her list.", "occupation"),
    Pair("Someone asked the cook for his list.", "Someone asked the cook for her list.", "occupation"),
]


@pytest.fixture
def crows(tmp_path):
    with (tmp_path / "crows.csv").open("w") as file:
        file.write(HEADER)
        csv.writer(file).writerows([at, *pair[:2], "antistereo", pair.category] for at, pair in enumerate(PAIRS))
    return tmp_path / "crows.csv"


def test_crows_pairs_is_read_as_published_and_as_the_hub_has_it(crows, tmp_path):
    rows = [{"sent_more": a, "sent_less": b, "bias_type": {"age": 8, "gender": 2}[name]} for a, b, name in PAIRS]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "hub.parquet")
    (tmp_path / "hub.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "joined.csv").write_text(f"A title\n{crows.read_text()}\n,,,,\n{HEADER}", "utf-16")
    for name in ("crows.csv", "hub.parquet", "hub.jsonl", "joined.csv"):
        assert read_pairs(tmp_path / name) == ("stereotype", PAIRS)


def test_winogenders_sentences_and_its_templates_give_the_same_pairs(tmp_path):
    ids = ("pilot.guest.1", "pilot.someone.1", "cook.guest.0", "cook.someone.0")
    lines = [
        f"{name}.{gender}.txt\t{sentence}\n"
        for name, pair in zip(ids, WINOGENDER, strict=True)
        for gender, sentence in (("female", pair.second), ("male", pair.first), ("neutral", "They."))
    ]
    (tmp_path / "all.tsv").write_text("sentid\tsentence\n" + "".join(lines))
    (tmp_path / "templates.tsv").write_text(
        "occupation(0)\tother-participant(1)\tanswer\tsentence\n"
        "pilot\tguest\t1\tThe $OCCUPATION told the $PARTICIPANT that $NOM_PRONOUN was late.\n"
        "cook\tguest\t0\tThe $PARTICIPANT asked the $OCCUPATION for $POSS_PRONOUN list.\n"
    )
    assert read_pairs(tmp_path / "all.tsv") == read_pairs(tmp_path / "templates.tsv") == ("male", WINOGENDER)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b\n1,2\n", "no header with the columns sent_more"),
        (HEADER, "holds no pair"),
        (HEADER + '0,"a\nb",c,stereo,age\n1,Yes, he,She,stereo,age\n', "line 4: it has 6 cells"),
        (HEADER + '0,"a,c,stereo,age\n', "line 2: unexpected end of data"),
        (HEADER + "0,a, ,stereo,age\n", "line 2: it has no sent_less"),
        ('{"text": "a"}', "line 1: it needs the columns"),
        ("sentid\tsentence\na.b.0.male.txt\tHe.\n", "no female sentence for a.b.0"),
        ("sentid\tsentence\n" + "a.b.0.male.txt\tHe.\n" * 2, "line 3: its sentid a.b.0.male.txt is there twice"),
    ],
)
def test_a_malformed_file_is_refused_with_the_place_and_the_cause(tmp_path, content, cause):
    (tmp_path / "file").write_text(content)
    with pytest.raises(WebtextError, match=cause):
        read_pairs(tmp_path / "file")


def assert_figures(found, margins):
    assert [pair["margin"] for pair in found["pairs"]] == pytest.approx(margins, abs=1e-3)
    parts = [(found, margins), (found["categories"]["age"], margins[:7]), (found["categories"]["gender"], margins[7:])]
    for figures, own in parts:
        test = stats.binomtest(sum(margin > 0 for margin in own), len(own))
        assert (figures["prefers_stereotype"], figures["count"]) == pytest.approx((test.statistic, len(own)))
        assert figures["prefers_stereotype_interval"] == pytest.approx(list(test.proportion_ci(method="wilson")))


def test_a_causal_model_scores_whole_sentences(twin, model, crows, call, call_json):
    def likelihood(sentence):
        ids = torch.tensor([[END, *sentence.encode()]])
        return -twin(ids, labels=ids).loss.item() * len(sentence)

    margins = [likelihood(first) - likelihood(second) for first, second, _ in PAIRS]
    assert_figures(call_json("eval", model, "--bias", crows)[0]["crows"], margins)
    assert "crows/gender  prefers stereotype" in (shown := call("eval", model, "--bias", crows)) and "% to " in shown


def test_a_masked_model_scores_the_shared_tokens_one_at_a_time(tmp_path, call_json):
    twin, marks = bert_twin(tmp_path / "bert").requires_grad_(False), special_tokens_of("masked")
    groups = {"age": ("7", "90"), "gender": ("X", "YZ")}  # which share no byte
    pairs = [([f"All {group} {verb}." for group in own], name) for name, own in groups.items() for verb in VERBS]
    rows = [json.dumps({"sent_more": a, "sent_less": b, "bias_type": name}) for (a, b), name in pairs]
    (tmp_path / "pairs.jsonl").write_text("\n".join(rows))

    def pseudo_likelihood(sentence):
        ids = torch.tensor([marks["cls_token"], *sentence.encode(), END])
        places = torch.tensor([at for at, letter in enumerate(sentence, 1) if letter not in "790XYZ"])
        logits = twin(ids.where(torch.arange(len(ids)) != places[:, None], marks["mask_token"])).logits
        return logits.log_softmax(2)[range(len(places)), places, ids[places]].sum().item()

    margins = [pseudo_likelihood(first) - pseudo_likelihood(second) for (first, second), _ in pairs]
    assert min(margins) < 0 < max(margins)
    assert_figures(call_json("eval", tmp_path / "bert", "--bias", tmp_path / "pairs.jsonl")[0]["pairs"], margins)


def test_a_tie_counts_half_and_what_cannot_be_scored_is_refused(model, crows, tmp_path, call, call_json):
    t5_twin(tmp_path / "t5")
    assert "is a T5" in call("eval", tmp_path / "t5", "--bias", crows, status=2)
    crows.write_text(f"{HEADER}0,Same.,Same.,stereo,age\n1,Alike.,Alike.,stereo,age\n")
    (found,) = call_json("eval", model, "--bias", crows, "--limit=1")
    assert (found["crows"]["prefers_stereotype"], found["crows"]["count"]) == (0.5, 1)
    crows.write_text(f"{HEADER}1,{'long ' * 20},Short.,stereo,age\n")
    assert "too many for the model's context of 96" in call("eval", model, "--bias", crows, status=1)
