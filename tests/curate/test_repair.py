import itertools
import unicodedata

import ftfy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from webtext.curate.text.repair import _WITH_ENTITIES, TYPOGRAPHY, _needs_ftfy, repair

pieces = st.sampled_from(["\n", "\r\n", "plain ", "<", "&amp;", "&lt;b", "&", "Ã©", "â€™", "“", "\x1b[1m", "ﬁ", "Ａ！"])


@given(st.lists(pieces | st.sampled_from(TYPOGRAPHY), max_size=25).map("".join))
def test_prose_is_repaired_as_ftfy_does(text):
    assert repair(text) == ftfy.fix_text(text).strip()


@given(st.lists(pieces | st.characters(max_codepoint=0x4FF) | st.sampled_from(TYPOGRAPHY), max_size=4).map("".join))
def test_a_line_that_is_spared_ftfy_would_not_change(text):
    for line in text.split("\n"):
        assert _needs_ftfy(line) or ftfy.fix_text(line, _WITH_ENTITIES) == line


def test_no_character_that_is_spared_ftfy_would_change():
    spared = [line for line in (f"a{chr(code)}b" for code in range(0x20000)) if not _needs_ftfy(line)]
    assert len(spared) > 120_000
    assert ftfy.fix_text(text := " ".join(spared), _WITH_ENTITIES) == text


def test_lone_typography_is_never_mojibake_to_ftfy():
    contexts = ["", " ", "a", "Z", "?", ".", "1", "a ", " a", "aZ", ". "]
    for before, character, after in itertools.product(contexts, TYPOGRAPHY, contexts):
        assert repair(line := before + character + after) == ftfy.fix_text(line).strip()


@given(st.text(st.characters(max_codepoint=0xFF) | st.characters(categories=["Cs"]) | st.just("`")), st.booleans())
def test_repaired_text_is_utf8_without_control_characters(text, from_markup):
    repaired = repair(text, from_markup).encode().decode()
    assert not [c for c in repaired if unicodedata.category(c) == "Cc" and c not in "\n\t"]


@pytest.mark.parametrize(
    "text",
    [
        '```python\n# it’s ﬁne\nprint("He said “hello” &amp; Ã©")\n```',
        "~~~js\nlet a = ‘b’\n~~~",
        "Write `&amp;` or ``“x”`` here.",
        'print("He said “hello” to me")',
        "    title = 'It’s late'",
        "text.replace(/[“”]/g, '\"')",
        'assert escape(\'"\') == "&quot;"',
        '{"name": "The “Weir”"}',
        "村里的桥修好了，孩子们问：“喜欢吗？”（一共三万元）；对！",
        "彼は「はい！」と言った。　そうですか？\n（1）",
        "an area of 21 Å² and a volume of 8 Å³, or 3Å².",
        "It is √π, or ×² at most.",
        "„Das macht Spaß“, sagte sie".replace("„", '"').replace("“", "«"),
        "NESTLÉ® and CAFÉ™",
        "می\u200cخواهم and क्\u200dष and 👩\u200d💻 and 1\ufe0f\u20e3",
    ],
)
def test_what_is_right_stays(text):
    assert repair(f"Before.\n{text}\nAfter.") == f"Before.\n{text}\nAfter."


@pytest.mark.parametrize(
    ("text", "repaired"),
    [
        (
            "re\xadmem\xadbered the\u200b flood\u2060 of\ufeff that y\u200cear\u200d",
            "remembered the flood of that year",
        ),
        ("a cafÃ©\n```\ncafÃ©\n```\na cafÃ© of 21 Å²", "a café\n```\ncafÃ©\n```\na café of 21 Å²"),
        ("```\nnever closed, so “prose”", '```\nnever closed, so "prose"'),
        ("~~~\nIt’s a new scene.\n~~~", "~~~\nIt's a new scene.\n~~~"),
        ("```\n# and so onâ\x80¦\n```", "```\n# and so on…\n```"),
        ('name = "cafÃ©"', 'name = "café"'),
        ("She said “yes” (twice); he said 'no'.", "She said \"yes\" (twice); he said 'no'."),
        ("The sign read “北京” in red, and it’s still there.", 'The sign read "北京" in red, and it\'s still there.'),
        ("ＡＢＣ１２３，ｶﾞス", "ABC123，ガス"),
        ("ï¼Œä½\xa0å¥½ï¼Œä¸–ç•Œ", "，你好，世界"),
        ("Ele disse “MINHA IRMÃ” ao AVÃ”.", 'Ele disse "MINHA IRMÃ" ao AVÔ.'),
        ('The millâ€"itâ€™s oldâ€"still turns.', "The mill—it's old—still turns."),
        ("河边的磨坊，很美".encode().decode("iso8859-15"), "河边的磨坊，很美"),
        ("“Yes”".encode().decode("sloppy-windows-1252"), '"Yes"'),
        ('Search for "â€" in the cafÃ©.', 'Search for "â€" in the café.'),
        ("Î²-carotene and Å¼ubr", "β-carotene and żubr"),
    ],
)
def test_what_is_wrong_is_mended(text, repaired):
    assert repair(text) == repaired
