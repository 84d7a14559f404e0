"""Gopher's, C4's and FineWeb's rules."""

import random
import time
from collections import Counter

import pytest

from tests.support.filters import apply, make_chain
from tests.support.texts import WORDS, prose, prose_in
from webtext import Document
from webtext.curate.filters import gopher_repetition
from webtext.curate.filters.contamination import RunIndex

RULES = ("gopher_repetition", "gopher", "c4", "fineweb")


def lines(count, words=10, form="{}", seed=0):
    return "\n".join(form.format(prose(seed + n, words)) for n in range(count))


def with_repeats(phrase, times):
    return " ".join(f"{prose(n, 10)[:-1]} {phrase}" for n in range(times))


@pytest.mark.parametrize(
    ("rule", "text", "lenient"),
    [
        ("gopher.min_words", prose(1, 40), 0),
        ("gopher.max_words", prose(1, 100_010), 200_000),
        ("gopher.min_word_length", "to be of an ox " * 20, 0),
        ("gopher.max_word_length", "the and " + "incomprehensibilities " * 60, 99),
        ("gopher.max_hashes", prose(1, 100) + " #tag" * 14, 1),
        ("gopher.max_ellipses", "x.......................................... " + prose(1, 100), 1),
        ("gopher.max_bullet_lines", lines(10, 20, "• {}"), 1),
        ("gopher.max_ellipsis_lines", lines(10, 20, "{}.."), 1),
        ("gopher.min_alphabetic_words", prose(1, 100) + " 1234" * 20, 0),
        ("gopher.min_stop_words", "the quiet river runs " * 20, 1),
        ("gopher_repetition.max_paragraphs", lines(6, 50, "{}\n\nMore\n") + "\nEnd", None),
        (
            "gopher_repetition.max_paragraph_characters",
            lines(4, 10, "{}\n") + f"\n{prose(9, 30)}\n" * 2 + "\nEnd",
            None,
        ),
        ("gopher_repetition.max_lines", lines(4, 50, "{}\nMore"), 1),
        ("gopher_repetition.max_line_characters", lines(4) + f"\n{prose(9, 30)}" * 2, None),
        ("gopher_repetition.max_top_2_gram", with_repeats("extraordinary opportunity", 9), None),
        ("gopher_repetition.max_5_grams", f"{prose(1, 100)} {prose(1, 30)}", None),
        ("c4.lorem_ipsum", lines(9) + "\nLorem ipsum dolor sit amet.", False),
        ("c4.curly_brackets", lines(9) + "\nThen call f() { at once.", False),
        ("c4.min_sentences", lines(2, 20), 4),
        ("fineweb.min_punctuated_lines", lines(9, 10, "{} and"), 0),
        ("fineweb.max_short_lines", "\n".join(f"It is the number {n}." for n in range(9)), 1),
        ("fineweb.max_repeated_characters", lines(20) + "\n" + lines(1), 1),
        ("fineweb.max_lines_per_word", "\n\n\n\n\n".join(lines(9).split("\n")), 1),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_each_rule_names_itself_and_obeys_its_setting(rule, text, lenient):
    section, name = rule.split(".")
    assert apply(section, text)[0].startswith(f"{rule}: ")
    if lenient is None:  # a like rule may be next
        assert not (apply(section, text, **{name: 1})[0] or "").startswith(rule)
    else:
        assert apply(section, text, **{name: lenient})[0] is None


def test_the_ledger_gets_the_measured_value():
    assert apply("gopher", prose(1, 40))[0] == "gopher.min_words: 40 is below 50"
    assert apply("gopher", prose(1, 50))[0] is None


@pytest.mark.parametrize("seed", range(30))
def test_n_gram_measures_equal_a_plain_count(seed):
    generator = random.Random(seed)
    words = generator.choices(WORDS[: 2 + seed // 4], k=generator.randrange(1, 300))
    text = " ".join(words)
    expected = {}
    for n in range(2, min(10, len(words)) + 1):
        grams = [tuple(words[start : start + n]) for start in range(len(words) - n + 1)]
        [(top, count)] = Counter(grams).most_common(1)
        seen, repeated, start = set(), 0, 0
        while start < len(grams):
            is_repeat = grams[start] in seen
            seen.add(grams[start])
            repeated += is_repeat * len("".join(grams[start]))
            start += n if is_repeat else 1
        name, characters = (f"top_{n}_gram", count * len(" ".join(top))) if n < 5 else (f"{n}_grams", repeated)
        expected[f"max_{name}"] = min(characters / len(text), 1)
    measures = dict(gopher_repetition.measures(Document(text=text)))
    assert {name: value for name, value in measures.items() if "gram" in name} == expected


def test_c4_removes_lines_and_counts_them():
    noise = ["Home | News", "Read on...", "Yes, really.", "Please turn on JavaScript now.", "This site uses cookies."]
    detail, document = apply("c4", "\n".join([*noise, "", lines(5, form="{}[12]"), f"Look at {'x' * 1001}."]))
    assert (detail, document.text) == (None, lines(5))
    removed = {"terminal_punctuation": 2, "min_line_words": 1, "javascript": 1, "policies": 1, "max_word_length": 1}
    assert {rule[3:]: n for (rule, _), n in document.notes.findings.items()} == removed | {"citations": 5}


@pytest.mark.parametrize("language", ["es", "hi", "zh", "th"])
@pytest.mark.parametrize("section", RULES)
def test_prose_passes_in_any_script_and_scraps_do_not(section, language):
    text = "\n".join(prose_in(language, seed, 3) for seed in range(8))
    detail, document = apply(section, text, language)
    assert (detail, document.text) == (None, text)
    assert not [rule for rule in document.notes.switched_off if rule.startswith("gopher")]
    assert ("c4.min_sentences" in document.notes.switched_off) == (section == "c4" and language == "th")
    assert (
        apply(section, f"{text[:4]}\n" * 9, language)[0] or apply(section, f"{text[:4]}\n" * 9, language)[1].text == ""
    )


GERMAN = "die Versicherungsgesellschaft und der Bundesverfassungsrichter Geschwindigkeit " * 12  # 12.2 letters a word


def test_limits_and_stop_words_are_those_of_the_language():
    assert apply("gopher", GERMAN, "de")[0] is None
    assert apply("gopher", GERMAN, "fr")[0] == "gopher.max_word_length: 12.167 is above 11.0"
    assert apply("gopher", "ruhiger Fluss fließt weiter " * 20, "de")[0] == "gopher.min_stop_words: 0 is below 2"
    detail, document = apply("gopher", GERMAN, "und")
    assert (detail, len(document.notes.switched_off)) == (None, 4)


@pytest.mark.parametrize("key", ["gopher.max_word_length", "sources.a.gopher.max_word_length"])
@pytest.mark.parametrize("limit", [10, 11.5])  # the first is the default
def test_a_limit_that_the_user_sets_holds_in_every_language(key, limit):
    chain = make_chain({"gopher.enabled": True, key: limit})
    own, other = (drop for _, drop, _ in chain.run([Document(text=GERMAN, source=name) for name in "ab"]))
    assert own.detail == f"12.167 is above {float(limit)}"
    assert other == (None if key.startswith("sources") else own)


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "a.",
        "A.",
        "1",
        "1 ",
        "1.",
        "+1",
        "(",
        "a(",
        "www.",
        "a ",
        " ",
        "@",
        "a@",
        "!",
        "! ",
        "'",
        "n't",
        "2:",
        "中",
        "\n",
    ],
)
def test_no_text_takes_quadratic_time(unit):
    """At this length a quadratic rule takes minutes, so the limit is no measure of speed."""
    text, started = f"+1{unit * 100_000}x", time.process_time()
    for section in RULES:
        apply(section, text, **({"max_word_length": 10**9, "min_line_words": 0} if section == "c4" else {}))
    apply("mask", text, emails=True, ip_addresses=True, phone_numbers=True)
    RunIndex.build({"b": [unit * 99]}).cut(text)
    assert time.process_time() - started < 30
