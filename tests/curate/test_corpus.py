import contextlib
import json
import lzma
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.texts import prose, prose_in
from webtext.core.errors import UsageError, WebtextError
from webtext.core.storage import Location
from webtext.corpus.bpe import train_tokenizer
from webtext.corpus.shards import Shard, index_bytes, token_type
from webtext.corpus.split import choose_split
from webtext.corpus.tokenizer import _DISPUTED, FIRST_PIECES, Tokenizer, byte_letters, find_tokenizer, load_tokenizer
from webtext.curate.records import hash_key


@contextlib.contextmanager
def written(documents, vocab_size=50257):
    dtype = token_type(vocab_size)
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder) / "shard"
        prefix.with_suffix(".bin").write_bytes(np.array([t for d in documents for t in d], dtype).tobytes())
        prefix.with_suffix(".idx").write_bytes(index_bytes(np.array([len(d) for d in documents], int), dtype))
        yield prefix


def test_the_index_is_megatron_s_byte_for_byte():
    expected = b"MMIDIDX\0\0" + struct.pack("<QBQQ 2i 2q 3q", 1, 8, 2, 3, 3, 1, 0, 6, 0, 1, 2)
    assert index_bytes(np.array([3, 1]), token_type(65536)) == expected
    assert index_bytes(np.array([3, 1]), token_type(65537))[17] == 4


@given(st.lists(st.lists(st.integers(0, 65535), max_size=9), max_size=9), st.sampled_from([65536, 200_000]))
def test_shards_read_back(documents, vocab_size):
    with written(documents, vocab_size) as prefix:
        assert [document.tolist() for document in Shard(prefix)] == documents


@given(st.sampled_from([".idx", ".bin"]), st.integers(0, 200), st.integers(0, 255))
def test_any_change_of_the_index_or_cut_of_the_tokens_is_named(suffix, place, change):
    with written([[1, 2, 3], [4], [5, 6]]) as prefix:
        data = bytearray(prefix.with_suffix(suffix).read_bytes())
        if change and suffix == ".idx":
            data[place % len(data)] ^= change
        else:
            del data[place % len(data) :]
        prefix.with_suffix(suffix).write_bytes(data)
        with pytest.raises(WebtextError, match=r"shard\.\w+ is damaged"):
            Shard(prefix)


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    file = Location.parse(tmp_path) / "file"
    file.write_bytes(b"old")
    with contextlib.suppress(KeyboardInterrupt), file.create() as draft:
        draft.write(b"new")
        raise KeyboardInterrupt
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"old")]


def test_the_split_has_its_share_and_follows_the_seed():
    def chosen(share, seed):
        return {n for n in range(20_000) if choose_split(hash_key(str(n)), share, seed) == "validation"}

    assert len(chosen(0.05, 0)) == pytest.approx(1000, abs=100)
    assert chosen(0.05, 0) != chosen(0.05, 1)
    assert (len(chosen(0, 0)), len(chosen(1, 0))) == (0, 20_000)


@pytest.fixture(scope="module")
def gpt2():
    definition = find_tokenizer("openai-community/gpt2")
    return Tokenizer(definition), tokenizers.Tokenizer.from_str(definition.decode())


pieces = st.sampled_from(
    [" ", "  ", "\n", "\t", "'s", "'LL", "the", " 2019", "é", "中", "...", "\xa0", "\x1f", "🙂", "\u2003", "\x85"]
)


@given(st.lists(pieces | st.characters(max_codepoint=0x52F), max_size=30).map("".join))
def test_gigatoken_gives_the_library_s_tokens(gpt2, text):
    ours, library = gpt2
    assert ours._gigatoken is not None
    assert ours.encode(text).tolist() == library.encode(text).ids


@pytest.fixture(scope="module")
def trained():
    texts = [prose(1), "a  b\n\n\n 1234567 ....... " * 9, *(prose_in(language, 1) for language in ("hi", "zh", "th"))]
    definition = train_tokenizer(texts, 600)
    return Tokenizer(definition), tokenizers.Tokenizer.from_str(definition.decode())


other_pieces = st.sampled_from(["नदी", "ि", "\u200d", "我们" * 9, "แม่น้ำ", "river" * 4, "." * 20, "४२"])


@given(st.lists(pieces | other_pieces | st.characters(max_codepoint=0x52F), max_size=30).map("".join))
def test_gigatoken_gives_a_trained_tokenizer_s_tokens(trained, text):
    ours, library = trained
    assert ours._gigatoken is not None
    assert ours.encode(text).tolist() == library.encode(text).ids
    assert library.decode(ours.encode(text).tolist()) == text


def with_merges(kind, merges, ignore_merges=False):
    """Return ours and the library's, which cut text as this kind does. The ids are not in the order of the merges."""
    definition = json.loads(find_tokenizer("bytes") if kind == "gpt2" else train_tokenizer([], 257))
    spellings = sorted({"<|endoftext|>", *byte_letters(), *map("".join, merges)})
    vocabulary = {spelling: token for token, spelling in enumerate(spellings)}
    definition["model"] |= {"vocab": vocabulary, "merges": merges, "ignore_merges": ignore_merges}
    written = json.dumps(definition | {"added_tokens": []})
    ours = Tokenizer(written.encode())
    assert ours._gigatoken is not None
    return ours, tokenizers.Tokenizer.from_str(written)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["gpt2", "trained"])
def test_gigatoken_cuts_at_every_character_as_the_library_does(kind):
    """Each mark merges with any byte beside it, so the tokens show every cut."""
    pairs = {pair for mark in "a1!Ġ'" for letter in byte_letters() for pair in ((mark, letter), (letter, mark))}
    ours, library = with_merges(kind, sorted(pairs))
    codes = (*range(0x34000), *range(0xE0000, 0xE0200))  # the other planes have no letter
    characters = [chr(code) for code in codes if not _DISPUTED.match(chr(code))]
    for part in (*(characters[start : start + 500] for start in range(0, len(characters), 500)), "ſ", "\u088f"):
        text = "".join(f"a{one}a\n1{one}1\n!{one}!\n {one} \n'{one}a\n" for one in part)
        assert ours.encode(text).tolist() == library.encode(text).ids, ascii(part[0])


@given(st.randoms(use_true_random=False), st.sampled_from(["gpt2", "trained"]), st.booleans())
@settings(max_examples=20)
def test_gigatoken_merges_as_the_library_does(random, kind, ignore_merges):
    """Some of these tokens can be made in two ways, and some in none."""
    spellings, merges = list("abc"), []
    for _ in range(25):
        pair = random.choice(spellings[:12]), random.choice(spellings[:6])
        merges.append(pair)
        spellings.append("".join(pair))
    ours, library = with_merges(kind, [*dict.fromkeys(merges)], ignore_merges)
    for text in (*spellings, "".join(spellings), "".join(reversed(spellings))):
        assert ours.encode(text).tolist() == library.encode(text).ids


@pytest.mark.slow
def test_gigatoken_gives_the_library_s_tokens_in_every_script(gpt2, real_data):
    with lzma.open(real_data / "language/sib-200.jsonl.xz") as lines:
        texts = [" ".join(json.loads(line)["sentences"][:30]) for line in lines]
    definition = train_tokenizer(texts, 5000)
    for ours, library in (gpt2, (Tokenizer(definition), tokenizers.Tokenizer.from_str(definition.decode()))):
        assert [text for text in texts if ours.encode(text).tolist() != library.encode(text).ids] == []


def test_gigatoken_s_cache_is_dropped_now_and_then(trained, monkeypatch):
    monkeypatch.setattr(
        "webtext.corpus.tokenizer._TOKENS_PER_CACHE", 3 * len(tokens := trained[1].encode(prose(2)).ids)
    )
    ours, used = Tokenizer(trained[0].definition), []
    for _ in range(9):
        used.append(ours._gigatoken)
        assert ours.encode(prose(2)).tolist() == tokens
    assert len({*map(id, used)}) == 3


def test_threads_can_share_a_tokenizer(gpt2):
    ours, texts = gpt2[0], [prose(n, 3000) for n in range(8)] * 40
    with ThreadPoolExecutor(8) as pool:
        assert list(map(len, pool.map(ours.encode, texts))) == [len(ours.encode(text)) for text in texts]


def test_a_tokenizer_that_an_earlier_release_trained():
    definition, text = train_tokenizer([prose(1)], 400, FIRST_PIECES), f"{prose(2)}  12345\n\n नदी"
    assert (
        Tokenizer(definition).encode(text).tolist()
        == tokenizers.Tokenizer.from_str(definition.decode()).encode(text).ids
    )


def test_a_lone_surrogate_is_a_lost_character(gpt2):
    assert gpt2[0].encode("a\ud83d b").tolist() == gpt2[0].encode("a\ufffd b").tolist()


def test_a_megabyte_of_blanks(gpt2):
    ours, library = gpt2
    assert library.decode(ours.encode(text := "a" + " " * 10**6 + "b").tolist()) == text


def test_a_page_cannot_spell_the_end_of_text(gpt2):
    for tokenizer in (gpt2[0], Tokenizer(find_tokenizer("bytes"))):
        for text in ("a <|endoftext|> b", "<|endoftext|>" + " " * 30_000):
            assert tokenizer.end_of_text not in tokenizer.encode(text)


def test_bytes_are_their_own_tokens_and_the_library_decodes_them():
    text, definition = "naïve \t\x7f\xad 中🙂", find_tokenizer("bytes")
    assert Tokenizer(definition).encode(text).tolist() == list(text.encode())
    assert tokenizers.Tokenizer.from_str(definition.decode()).decode(list(text.encode())) == text


def test_a_tokenizer_of_another_kind(tmp_path):
    model = {"type": "WordLevel", "vocab": {"?": 0, "river": 1, "[END]": 70_000}, "unk_token": "?"}
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": model, "pre_tokenizer": {"type": "Whitespace"}}))
    with pytest.raises(UsageError, match=r"tokenizer\.end_of_text"):
        Tokenizer(find_tokenizer(str(tmp_path)))
    tokenizer = Tokenizer(find_tokenizer(str(tmp_path)), "[END]")
    assert (tokenizer.encode("river sea").tolist(), tokenizer.end_of_text, tokenizer.dtype) == ([1, 0], 70_000, "<i4")


def unigram(folder, special):
    """As in T5, the special tokens are pieces of the model too. As in RoBERTa, <|endoftext|> is an ordinary one."""
    library = tokenizers.Tokenizer(tokenizers.models.Unigram([(piece, -1.0) for piece in PIECES], unk_id=0))
    library.add_special_tokens(special)
    library.save(str(folder / "tokenizer.json"))


PIECES = ["?", "<|endoftext|>", "</s>", "<turn>", *"</s>ab"]


def test_the_end_of_text_is_the_configured_token_or_else_a_special_one(tmp_path):
    unigram(tmp_path, ["<turn>", "</s>"])
    assert PIECES[load_tokenizer(str(tmp_path)).end_of_text] == "</s>"
    for named in ("<turn>", {"content": "<turn>"}):
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"eos_token": named}))
        assert PIECES[load_tokenizer(str(tmp_path / "tokenizer.json")).end_of_text] == "<turn>"
    assert PIECES[load_tokenizer(str(tmp_path), "</s>").end_of_text] == "</s>"


def test_a_page_cannot_spell_an_end_of_text_that_is_a_piece_of_the_model(tmp_path):
    unigram(tmp_path, ["</s>"])
    text = "</s>a</s></s>b</s>"
    assert [PIECES[token] for token in load_tokenizer(str(tmp_path)).encode(text)] == list(text)
