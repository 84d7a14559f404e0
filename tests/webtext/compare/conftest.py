import pytest

from tests.support.hostile import attacks
from tests.support.runs import dataset
from tests.support.texts import prose, write_jsonl


@pytest.fixture(scope="session")
def pair(tmp_path_factory):
    """Two corpora of nearly the same inputs, each with its own tokenizer and some stricter settings."""
    folder = tmp_path_factory.mktemp("compare")
    texts = [prose(n, 30 + 10 * (n % 12)) for n in range(90)] + [prose(200), prose(200) + " " + prose(201, 40)]
    texts += [f"{prose(202)} Write to ann@example.com.", "# " * 30 + prose(203)]
    records = [{"id": n, "url": f"http://site{n % 9}.example/{n}", "text": text} for n, text in enumerate(texts)]
    hostile = {"id": "x", "url": attacks("")[3], "text": attacks("")[3] + prose(300)}
    a, b = write_jsonl(folder / "a.jsonl", [*records, hostile]), write_jsonl(folder / "b.jsonl", records[2:])
    shared = ["--set=filter.languages=[]", "--set=split.validation=0.2"]
    assert dataset(folder / "a", a, *shared, "--set=links.extra_blocked_domains=[site4.example]") == 0
    own = ["filter.min_tokens=300", "dedup.threshold=0.7", "gopher.enabled=true", "gopher.min_words=0"]
    own += ["gopher.min_stop_words=0", "mask.emails=true", "tokenizer.train=true", "tokenizer.vocab_size=300"]
    assert dataset(folder / "b", b, *shared, *(f"--set={setting}" for setting in own)) == 0
    return folder / "a", folder / "b"
