"""Filters one after another: ours, the user's, and those of single sources."""

import importlib
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import webtext
from tests.support.filters import make_chain
from tests.support.texts import prose, prose_in, write_lines, write_texts
from webtext import Document, Drop, Filter
from webtext.curate import filters
from webtext.curate.classifier.model import BUCKETS, Classifier, Regression
from webtext.curate.filters.chain import metadata_json
from webtext.curate.filters.selection import Selection, built_in
from webtext.curate.text.repair import repair
from webtext.settings import curation_settings

BENCHMARK = "one two three ß İ 中文"
PIECES = [*BENCHMARK.split(), *"\n .,+-()@:/'`0²٣\xad\u0301", "212-555-0187", "8.8.8.8", "a@b.cc", "tel", "[1]", "```"]
STRICT = [
    {},
    {"gopher_repetition": {"enabled": True}},
    {"gopher": {"enabled": True, "min_words": 0}},
    {"c4": {"enabled": True, "min_line_words": 0, "min_sentences": 0, "terminal_punctuation": False}},
    {"fineweb": {"enabled": True}},
]


@pytest.fixture(scope="module", params=STRICT, ids=lambda rules: next(iter(rules), "none"))
def chain(request, tmp_path_factory):
    """Each set of rules comes alone, since it would keep most texts from the next."""
    folder, ones = tmp_path_factory.mktemp("chain"), np.ones(BUCKETS, np.float32)
    (folder / "model").write_bytes(Classifier([Regression(ones * (np.arange(BUCKETS) < 999), ones, 0)]).to_bytes({}))
    always = {
        "offensive.words": write_lines(folder / "words", ["one two", "+"]),
        "classifier": {"model": folder / "model", "threshold": 0},
        "mask": {"emails": True, "ip_addresses": True, "phone_numbers": True},
        "decontaminate": {"files": write_texts(folder / "b", [BENCHMARK]), "run_words": 3, "min_characters": 0},
    }
    return make_chain(always | request.param)


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=25).map("".join))
def test_a_text_is_dropped_with_a_reason_or_its_tokens_are_what_is_left(chain, text):
    [(document, drop, tokens)] = chain.run([Document(text=repair(text))])
    if drop:
        assert drop.detail
    else:
        assert bytes(tokens.tolist()).decode() == document.text != ""
        assert 0 < document.metadata["classifier"] <= 1


def run(own, *texts, **settings):
    return list(make_chain(settings, [own]).run([Document(text=text, url="http://a.example/") for text in texts]))


def test_the_length_the_language_and_the_tokens_are_those_of_the_edited_text():
    english, spanish = prose(1, 100), prose_in("es", 1, 2)
    edits = {f"{english} 1": english, f"{english} 2": english[:99], f"{english} {spanish}": spanish}
    settings = {"filter.min_tokens": 100, "filter.languages": "en"}
    kept, short, other = run(lambda document: replace(document, text=edits[document.text]), *edits, **settings)
    assert bytes(kept.tokens.tolist()).decode() == kept.document.text == english
    assert (short.drop.reason, other.drop[:2]) == ("too_short", ("language", "es"))


def test_a_filter_can_name_the_language_but_not_the_origin():
    [(named, _, _)] = run(lambda document: replace(document, language="sco", url="http://b.example/"), prose(1))
    [(fresh, _, _)] = run(lambda _: Document(text=prose(2) + "\ud800"), prose(1))
    assert (named.language, named.url, fresh.language, fresh.url) == ("sco", "http://a.example/", "en", named.url)
    assert fresh.text.endswith(".\ufffd")


def test_a_drop_has_its_reason_rule_and_detail():
    def mine(document):
        return {"a": "a: b", "b": Drop("wikipedia", "a copy", "mirrors"), "c": Drop("not_text", "noise")}[document.text]

    assert [outcome.drop for outcome in run(mine, *"abc")] == [
        ("low_quality", "a: b", "custom.mine"),
        ("wikipedia", "a copy", "mirrors"),
        ("not_text", "noise", "custom.mine"),
    ]


class Batched(Filter):
    @dataclass(frozen=True)
    class Settings:
        lose: int = 0

    def setup(self, files):
        self.batches = 0

    def apply_batch(self, documents):
        self.batches += 1
        scored = [replace(each, metadata={"batch": np.int64(self.batches)}) for each in documents]
        return scored[self.settings.lose :]


def test_a_class_is_set_up_once_and_gets_batches():
    outcomes = run(Batched, *map(str, range(130)))
    assert [metadata_json(outcomes[row].document) for row in (0, 63, 64, 129)] == [
        f'{{"batch":{number}}}' for number in (1, 1, 2, 3)
    ]


@pytest.mark.parametrize(
    ("own", "settings", "message"),
    [
        (Batched, {"custom.Batched.lose": 1}, "gave 1 verdicts for a batch of 2"),
        (Batched, {"custom.Batched.lose": "x"}, "custom.Batched.lose must be a whole number"),
        (Batched, {"custom.Batched.loose": 1}, "Did you mean custom.Batched.lose?"),
        (Batched, {"custom.batched.lose": 1}, "Did you mean Batched?"),
        (Batched(), {"custom.Batched.lose": 1}, "only a filter given as a class takes settings"),
        (lambda _: False, {}, "returned False"),
        (lambda _: Drop("ugly", "very"), {}, "returned Drop"),
        (lambda document: replace(document, text=None), {}, "returned Document"),
        (lambda _: 1 / 0, {}, "failed on 'http://a.example/': ZeroDivisionError"),
        (lambda: None, {}, "must take one argument"),
        (3, {}, "must take one argument"),
    ],
)
def test_a_wrong_filter_is_named(own, settings, message):
    with pytest.raises(webtext.Error, match=re.escape(message)):
        run(own, "one", "two", **settings)


def test_a_class_finds_its_data_files_beside_its_own_file():
    class Beside(Filter):
        files = (Path(__file__).name,)

        def setup(self, files):
            self.text = files[self.files[0]].decode()[3:10]

        def apply(self, document):
            return replace(document, text=self.text)

    [(document, _, _)] = run(Beside, "Before")
    assert (document.text, document.notes.findings) == ("Filters", {("custom.Beside", "edits"): 1})


def test_metadata_that_json_cannot_hold_is_refused():
    with pytest.raises(webtext.Error, match=r"metadata of http://a\.example/ must be"):
        metadata_json(Document(url="http://a.example/", metadata={"when": object()}))


def test_a_source_has_its_own_filters():
    chain = make_chain({"gopher.enabled": True, "sources.my.code": {"gopher.enabled": False, "mask": {"emails": True}}})
    documents = [Document(text="x = 'a@b.example'", source=source) for source in ("web", "my.code", "web")]
    outcomes = list(chain.run(documents))
    assert [outcome.drop and outcome.drop.rule for outcome in outcomes] == [
        "gopher.min_words",
        None,
        "gopher.min_words",
    ]
    assert outcomes[1].document.text == "x = '<EMAIL>'"


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("sources.code.gopher.enable", "Did you mean gopher.enabled?"),
        ("sources.code.dedup.threshold", "not a setting that one source can have"),
        ("sources.code.gopher.min_words", "sources.code.gopher.min_words must be a whole number"),
        ("sources.code.custom.Mine.limit", "Set custom.Mine.limit."),
        ("sources.code.input.text_feld", "Did you mean input.text_field?"),
        ("custom.Mine", "must be custom.NAME.KEY"),
        ("sources.code.enabled", "must be sources.NAME.SECTION.KEY"),
    ],
)
def test_a_wrong_setting_for_a_source_is_named(key, message):
    with pytest.raises(webtext.Error, match=re.escape(message)):
        make_chain({key: True})


def test_a_setting_is_idle_only_if_no_source_turns_its_filter_on():
    given = {
        "gopher.min_words": 9,
        "c4.min_sentences": 9,
        "sources.web.c4.enabled": True,
        "sources.x.c4.citations": False,
    }
    assert Selection(curation_settings(None, given)).idle == {
        "gopher.min_words": "gopher.enabled",
        "sources.x.c4.citations": "sources.x.c4.enabled",
    }


def test_a_source_has_the_common_settings_but_for_its_own_values():
    given = {"gopher.min_words": 9, "input.id_field": "key", "score.edu.model": "a/b"}
    tree = curation_settings(None, given | {"sources.a.b": {"gopher.enabled": True, "input.text_field": "body"}})
    assert tree.of("other") == tree
    changed = curation_settings(None, given | {"gopher.enabled": True, "input.text_field": "body"})
    assert tree.of("a.b") == replace(changed, sources=tree.sources)


def test_every_filter_is_listed_by_one_line_and_named_nowhere_else():
    files = Path(filters.__file__).parent.glob("[!_]*.py")
    modules = [importlib.import_module(f"{filters.__name__}.{file.stem}") for file in files if file.stem != "custom"]
    found = {value for module in modules for value in vars(module).values() if isinstance(value, type)}
    assert {kind for kind in found if issubclass(kind, Filter)} - {Filter, filters.custom.CustomFilter} == {
        *built_in().values()
    }
