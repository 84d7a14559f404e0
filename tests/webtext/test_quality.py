"""The built-in quality model, and imitations of other scorers."""

import json
import random

import numpy as np
import pytest

import webtext
from tests.support.runs import UNFILTERED, dataset, documents, fates
from tests.support.texts import WORDS, prose, prose_in, write_texts
from webtext.curate.classifier.model import Classifier
from webtext.curate.classifier.sketch import BUCKETS, sketch
from webtext.curate.classifier.training import fit_scores
from webtext.curate.scores.builtin import MODEL_FILE

ESSAY = """A river rarely runs straight for long. Where the current is pushed a little to one side, it moves faster \
along the outer bank and wears it away, while the slower water on the inside lets its sand settle. The bend therefore \
grows, and the more it grows, the stronger the difference becomes.
After some centuries the loop may be so wide that only a thin neck of land is left between its two ends. Then a single \
flood is enough. The water takes the shorter way, the old channel silts up at both mouths, and what remains is a \
curved lake beside the river. Surveyors who drew borders along such rivers learned this the hard way, because a \
farm could change its country overnight."""
SHOP = "\n".join(f"Garden chair, model {n}\nSale price ${n}.99\nAdd to cart\nFree shipping" for n in range(12))
SPAM = "best online casino bonus " + ", ".join(f"free {word} slots, cheap {word} casino online" for word in WORDS)


def test_crawl_works_as_it_is_and_spares_a_language_that_the_model_does_not_know(tmp_path):
    texts, out = write_texts(tmp_path / "texts", [ESSAY, SHOP, SPAM, prose_in("es", 0)]), tmp_path / "out"
    flags = "--config", "crawl", "--set", "filter.languages=[]"
    assert dataset(out, texts, *flags) == 0
    assert list(fates(out, "source_id").values()) == ["kept", "low_quality", "low_quality", "kept"]
    scores = {row["source_id"]: row["quality"] for row in documents(out)}
    assert 2.5 < scores["0"] < 4 and scores["3"] is None
    assert dataset(out, texts, *flags, "--set", "score.quality.keep_unscored=false") == 0
    assert fates(out, "source_id")["3"] == "low_quality"


@pytest.mark.parametrize("text", ["", "\n\n", "a", "中", "\ud800", "x" * 10**6], ids=range(6))
def test_any_text_has_a_score(text):
    assert 0 <= Classifier.from_bytes(MODEL_FILE.read_bytes(), "builtin").score(text) <= 4


def test_a_sketch_has_the_openings_of_words_and_its_hashes_never_change():
    data = "Öl, so 中文\nreally".encode().lower().replace(b"\n", b" ") + b" " * 8
    openings = [data[start : start + width] for start in (0, 5, 8, 11, 15) for width in (3, 5, 8)]
    hashes = {int.from_bytes(each, "little") * 0x9E3779B97F4A7C15 % 2**64 * BUCKETS >> 64 for each in openings}
    assert sketch("Öl, so 中文\nREALLY").buckets.tolist() == sorted(hashes)
    counts = [1, 2, 1, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 5, 2, 4]  # of 11 bytes
    expected = [*np.sqrt(np.array(counts) / 11), 0.5, np.log(12), np.log(6), 17 / 18, 5 / 6]
    np.testing.assert_allclose(sketch("A By.\n\nxy\nxy\n$1").shape, expected)


def test_an_outlier_does_not_flatten_the_other_scores():
    texts = [f"{('dull', 'fine')[n % 2]} text {n}" for n in range(2000)]
    model = fit_scores([*map(sketch, texts)], np.array([1e9, *(n % 2 for n in range(1, 2000))]))
    assert model.score("dull text") < 0.1 and model.score("fine text") > 0.9


def with_praise(seed):
    return f"{prose(seed, 30)} {' '.join(['Splendid.'] * random.Random(seed).randrange(10))}"


def test_an_imitation_stands_in_for_its_scorer(tmp_path, capsys):
    (tmp_path / "slow.py").write_text(
        "def praise(document):\n    return 10 * document.text.count('Splendid') - 40\ndef flat(document):\n    return 1"
    )
    texts, scored, file = write_texts(tmp_path / "a", map(with_praise, range(300))), tmp_path / "scored", tmp_path / "q"
    scorers = (f"--set=score.{name}.model={tmp_path / 'slow.py'}:{name}" for name in ("praise", "flat"))
    assert dataset(scored, texts, *UNFILTERED, *scorers) == 0

    def imitate(*arguments, status=0):
        capsys.readouterr()
        assert webtext.main(["classifier", *map(str, arguments), "--out", str(file)]) == status
        return capsys.readouterr()

    assert "It has flat, praise" in imitate("--imitate", "prise", scored, status=2).err
    assert "scores that vary" in imitate("--imitate", "flat", scored, status=1).err
    assert "or else --imitate" in imitate("--imitate", "praise", scored, "--good", texts, status=2).err
    assert "or else --imitate" in imitate("--good", texts, status=2).err
    measures = json.loads(imitate("--imitate", "praise", scored, "--json").out)
    assert measures["documents"] == len(documents(scored, "train"))
    assert measures["rank_correlation"] > 0.9 and measures["mean_error"] < measures["mean_error_of_a_constant"] / 2

    new = write_texts(tmp_path / "b", map(with_praise, range(1000, 1050)))
    assert dataset(tmp_path / "out", new, *UNFILTERED, f"--set=score.praise.model={file}") == 0
    errors = [abs(10 * row["text"].count("Splendid") - 40 - row["praise"]) for row in documents(tmp_path / "out")]
    assert np.mean(errors) < 1.5 * measures["mean_error"]
    assert dataset(tmp_path / "out", new, f"--set=classifier.model={file}") == 2
    assert "Give it as score.NAME.model" in capsys.readouterr().err
