"""Trains the built-in quality model, and measures one that has not seen a fifth of the sites.

python -m benchmarks.quality_model [--work out/quality] [--write]

--write replaces the model that comes with webtext by one that has learnt from all sites. The texts, their vectors and
the held-out model are kept in --work, where benchmarks.quality_recipes finds them.

It learns from three kinds of example. The 3,550 model-labelled grades are of 2,620 pages, the menus and teasers that
the extractor left out of 400 pages, 350 excerpts of WebText, 120 Reuters stories and 60 passages of LAMBADA. Of a text
over 1,500 characters, the grader read 1,400, from the start, the middle and the end. Another 2,500 texts get their
grades from the teacher, which has learnt from those. And 300 pages are shuffled or turned into lists of keywords, as
junk. A good text has a grade of 3 or 4, and junk has 0 or 1. Pages under the country domains of OTHER_ENGLISHES stand
in for writers of other Englishes, and are scored by a model that saw none.
"""

import argparse
import json
import random
import sysconfig
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from benchmarks import quality_texts
from benchmarks.quality_teacher import ENCODER, embed, teach
from benchmarks.quality_texts import PAGE_SETS, Text
from webtext.curate.classifier.model import Classifier
from webtext.curate.classifier.sketch import sketch
from webtext.curate.classifier.training import fit_scores
from webtext.curate.scores.base import BATCH
from webtext.curate.scores.builtin import MODEL_FILE
from webtext.settings import curation_settings

UNGRADED = {"excerpts": 1500, "leftovers": 600, "reuters": 200, "fiction": 200}
SPOILED = 300  # pages that are also learnt from as junk
MADE_UP_SHARE = 0.5  # what a spoiled page or a grade of the teacher weighs
OTHER_ENGLISHES = (".in", ".ng", ".ke", ".za", ".pk", ".ph", ".sg", ".my", ".gh", ".ug", ".bd", ".lk", ".jm", ".zw")


def gather(work: Path, grades: dict[str, int]) -> tuple[list[Text], NDArray[np.float32]]:
    """Return the graded texts and then some ungraded ones, with their vectors."""
    if not (work / "vectors.npy").exists():
        texts = list(quality_texts.texts())
        chosen = [text for text in texts if text.name in grades]
        for kind, count in UNGRADED.items():
            others = [text for text in texts if text.kind == kind and text.name not in grades and len(text.text) > 200]
            chosen += random.Random(0).sample(others, count)
        (work / "texts.json").write_text(json.dumps(chosen))
        np.save(work / "vectors.npy", embed([text.text for text in chosen]))
    return [Text(*row) for row in json.loads((work / "texts.json").read_text())], np.load(work / "vectors.npy")


def learn(texts: Sequence[Text], vectors: NDArray[np.float32], grades: dict[str, int]) -> Classifier:
    sketches = [sketch(text.text) for text in texts]
    given = np.array([grades[text.name] for text in texts if text.name in grades], np.float64)
    taught = teach(sketches, vectors, given)
    generator = random.Random(0)
    pages = generator.sample([text for text in texts if text.kind in PAGE_SETS], SPOILED)
    junk = [sketch(quality_texts.spoiled(page.text, generator)) for page in pages]
    shares = np.repeat([1, MADE_UP_SHARE], [len(given), len(taught) + SPOILED])
    return fit_scores(sketches + junk, np.concatenate([given, taught, np.zeros(SPOILED)]), shares)


def report(name: str, model: Classifier, texts: Sequence[Text], grades: dict[str, int], least: float) -> None:
    wanted, found = np.array([(grades[text.name], model.score(text.text)) for text in texts]).T
    print(
        f"{name}: {len(texts)} texts, rank correlation {stats.spearmanr(wanted, found).statistic:.3f}, "
        f"score minus grade {(found - wanted).mean():+.2f}; {least} or more for "
        f"{(found[wanted >= 3] >= least).sum()} of {(wanted >= 3).sum()} good and "
        f"{(found[wanted <= 1] >= least).sum()} of {(wanted <= 1).sum()} junk or thin ones"
    )


def groups(texts: Sequence[Text]) -> dict[str, list[Text]]:
    types = quality_texts.page_types()
    pages = [text for text in texts if text.kind in PAGE_SETS]
    return {
        "all": list(texts),
        "pages": pages,
        "pages from before 2008": [text for text in pages if text.kind == "legacy"],
        "forums": [text for text in pages if types.get(text.name) == "forum"],
        "documentation": [text for text in pages if types.get(text.name) == "documentation"],
        "fiction": [text for text in texts if text.kind == "fiction"],
        "Reuters of 1987": [text for text in texts if text.kind == "reuters"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("out/quality"))
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    grades, least = quality_texts.grades(), curation_settings("crawl", {}).scores["quality"].min
    texts, vectors = gather(args.work, grades)

    def without(is_left_out: Sequence[bool]) -> tuple[Classifier, list[Text]]:
        rest = [text for text, out in zip(texts, is_left_out, strict=True) if not out]
        graded = [text for text, out in zip(texts, is_left_out, strict=True) if out and text.name in grades]
        return learn(rest, vectors[~np.array(is_left_out)], grades), graded

    model, held_out = without([text.is_held_out for text in texts])
    (args.work / "held-out.parquet").write_bytes(model.to_bytes({}))
    for name, group in groups(held_out).items():
        report(name, model, group, grades, least)
    seen = [text for text in texts if text.name in grades and not text.is_held_out]
    untaught = fit_scores([sketch(text.text) for text in seen], np.array([float(grades[text.name]) for text in seen]))
    report("pages, learning from the graded texts alone", untaught, groups(held_out)["pages"], grades, least)
    foreign, abroad = without([text.site.endswith(OTHER_ENGLISHES) for text in texts])
    report("pages of Africa, Asia and the Caribbean", foreign, groups(abroad)["pages"], grades, least)

    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    scores = np.array([model.score(file.read_text()) for file in files])
    share = (scores >= least).mean()
    print(f"Python's own modules, ungraded: median {np.median(scores):.2f}; {least} or more for {share:.0%}")
    pages = [text.text for text in texts if text.kind in PAGE_SETS]
    started = time.process_time()
    for start in range(0, len(pages), BATCH):
        model.scores(pages[start : start + BATCH])
    print(f"{(time.process_time() - started) / len(pages) * 1000:.2f} CPU-ms a page, without detecting its language")

    if args.write:
        training = {"graded": len(grades), "taught": len(texts) - len(grades), "teacher": ENCODER}
        size = MODEL_FILE.write_bytes(learn(texts, vectors, grades).to_bytes(training))
        print(f"Wrote {MODEL_FILE}, {size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
