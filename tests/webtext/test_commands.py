import json
import os
import pty
import shutil
import subprocess
import sys
import termios

import pytest

import webtext
from tests.support.runs import corpus_bytes, dataset, documents, fates, manifest, steps_run
from webtext.core.storage import Location
from webtext.corpus.manifest import Manifest


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo") / "corpus"
    assert webtext.main(["dataset", "--out", str(out)]) == 0
    return out


def call(capsys, *arguments):
    capsys.readouterr()
    status = webtext.main(list(map(str, arguments)))
    return status, *capsys.readouterr()


def test_the_demo_drops_each_planted_case_and_keeps_the_rest(demo):
    found = fates(demo)
    assert {found.pop(f"http://{site}.example/story") for site in ("news", "syndicate")} == {"kept", "duplicate"}
    assert {url: fate for url, fate in found.items() if fate != "kept"} == {
        "http://scraper.example/copy": "duplicate",
        "http://short.example/r/2": "duplicate_url",
        "http://mirror.example/wiki/Python": "wikipedia",
        "http://zeitung.example/markt": "language",
        "http://notes.example/stub": "too_short",
        "http://app.example/empty": "no_text",
        "http://files.example/download": "not_text",
        "http://closed.example/members/essay": "robots",
        "http://artist.example/essay": "opted_out",
        "http://rotten.example/2009/story": "dead_page",
        "http://gone.example/missing": "http_error",
        "http://www.blog2.example/posts/2?utm_source=reddit#comments": "duplicate_url",
        "http://en.wikipedia.org/wiki/Python_(programming_language)": "wikipedia",
        "http://www.youtube.com/watch?v=demo": "blocked_domain",
        "http://photos.example/cat.jpg": "blocked_extension",
        "http://a.b": "short_url",
        "htp:/broken link": "malformed_url",
        None: "bad_record",
    }
    assert any("A naïve café résumé." in document["text"] for document in documents(demo))
    assert manifest(demo)["counts"]["skipped"] == {"low_score": 1, "self_post": 1}


def test_the_demo_takes_at_most_four_jobs(demo):
    timings = json.loads((demo / "work" / "timings.json").read_text())
    assert 0 < sum(step["step"].startswith("download") for step in timings) <= 4 - 2


def test_the_demo_run_again_does_nothing_and_prints_its_funnel(demo, capsys):
    before, counts = corpus_bytes(demo), manifest(demo)["counts"]
    status, out, _ = call(capsys, "dataset", "--out", demo)
    assert (status, steps_run(demo), corpus_bytes(demo)) == (0, {}, before)
    assert out.splitlines()[1].split()[:2] == ["read", str(counts["read"])]
    assert out.splitlines()[-2].endswith(f"{counts['tokens']['train']:,} tokens")


def test_explain(demo, capsys):
    story = next(url for url, fate in fates(demo).items() if fate == "duplicate" and url.endswith("story"))
    status, out, _ = call(capsys, "explain", demo, story.replace("http://", "HTTPS://www.") + "#top")
    facts = {line[:14].strip(): line[14:] for line in out.splitlines()}
    assert (status, facts["url"], facts["outcome"]) == (0, story, "dropped")
    assert 0.9 < float(facts["similarity"]) < 1
    assert facts["duplicate of"].split()[1] in call(capsys, "explain", demo, facts["duplicate of"].split()[0])[1]
    assert "short.example/r/1" in call(capsys, "explain", demo, "moved.example/new-home")[1]
    assert call(capsys, "explain", demo, "http://never.example/")[0] == 1
    assert call(capsys, "explain", demo / "tokens", "x")[0] == 2


def test_explain_keeps_web_text_inert(tmp_path, capsys):
    (tmp_path / "links").write_text(json.dumps({"id": "x", "url": "http://a.example/\x1b[2J"}))
    assert dataset(tmp_path / "out", tmp_path / "links", "--until", "links") == 0
    assert "http://a.example/\\x1b[2J" in call(capsys, "explain", tmp_path / "out", "x")[1]


def flip_a_token(out):
    data = bytearray((out / "tokens/train-00000.bin").read_bytes())
    data[100] ^= 1
    (out / "tokens/train-00000.bin").write_bytes(data)


def rehashed(change):
    """Damage the corpus and bring its hashes up to date, so that only the deeper checks can notice."""

    def damage(out):
        change(out)
        folder = Location.parse(out)
        old = Manifest.read(folder)
        old.files.update({path: (folder / path).sha256() for path in old.files})
        old.write(folder)

    return damage


def edit_manifest(change):
    def damage(out):
        edited = manifest(out)
        change(edited)
        (out / "manifest.json").write_text(json.dumps(edited))

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (flip_a_token, "tokens/train-00000.bin does not match"),
        (lambda out: (out / "ledger/ledger-00000.parquet").unlink(), "ledger-00000.parquet is missing"),
        (lambda out: (out / "train/extra.parquet").touch(), "extra.parquet is not in the manifest"),
        (lambda out: (out / "manifest.json").unlink(), "no finished corpus"),
        (lambda out: (out / "manifest.json").write_text("{"), "manifest.json is damaged"),
        (rehashed(flip_a_token), "are not those of its text"),
        (rehashed(lambda out: shutil.copy(*sorted(out.glob("*n/*.parquet")))), "not those that the ledger puts there"),
        (edit_manifest(lambda m: m["counts"]["reasons"].update(robots=5)), "gives reasons as"),
        (edit_manifest(lambda m: m["counts"].update(read=1)), "do not add up"),
        (edit_manifest(lambda m: m["files"].update({"../secret": ""})), "outside the corpus"),
        (edit_manifest(lambda m: m.update(format_version=3)), "Upgrade webtext"),
    ],
)
def test_verify_names_the_damage(demo, tmp_path, capsys, damage, message):
    copy = shutil.copytree(demo, tmp_path / "copy", ignore=shutil.ignore_patterns("work"))
    assert call(capsys, "verify", copy)[0] == 0
    damage(copy)
    status, _, error = call(capsys, "verify", copy)
    assert status == 1
    assert message in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set dedup.treshold=0.8", "Did you mean dedup.threshold?"),
        ("--set min_tokens=5", "Did you mean filter.min_tokens?"),
        ("--set train.lr=1", "Did you mean train.learning_rate?"),
        ("--set dedup.threshold=90", "between 0.1 and 1"),
        ("--set dedup.threshold=nan", "must be a number"),
        ("--set filter.min_tokens=true", "must be a whole number"),
        ("--set extract.engine=bs4", "one of blocks, trafilatura, resiliparse"),
        ("--set filter.languages=english", "Did you mean en?"),
        ("--set fetch.deadline", "KEY=VALUE"),
        ("--config missing.toml", "Cannot read --config"),
        ("--workers 0", "1 or more"),
        ("missing.txt", "does not exist"),
        ("-- --direct_num_wokers=2", "Did you mean --direct_num_workers?"),
        ("-- --direct_num_workers=many", "Wrong Beam flag"),
        ("-- --runner=Flnk", "Cannot use --runner"),
        ("-- --runner=DaskRunner", "--dask_client_address"),
    ],
)
def test_a_wrong_call_names_its_cause_and_writes_nothing(tmp_path, capsys, arguments, message):
    status, out, error = call(capsys, "dataset", "--out", tmp_path / "out", *arguments.split())
    assert (status, out, (tmp_path / "out").exists()) == (2, "", False)
    assert message in error


def test_set_wins_over_the_config_file_which_can_hold_the_trainer_s_settings(tmp_path):
    (tmp_path / "links").write_text("http://a.example/x")
    config = (
        "[fetch]\r\ndeadline = 5\r\nmax_bytes = '2 MB'\r\nproxy = 'http://me:secret@x'\r\n[train]\r\nbatch_size = 4\r\n"
    )
    (tmp_path / "my.toml").write_bytes(config.encode("utf-8-sig"))
    settings = ["--config", tmp_path / "my.toml", "--set", "fetch.deadline=7", "--set", "filter.languages=[de,fr]"]
    assert dataset(tmp_path / "out", tmp_path / "links", "--until", "links", *settings) == 0
    saved = json.loads(text := (tmp_path / "out/work/settings.json").read_text())
    assert (saved["fetch"]["deadline"], saved["fetch"]["max_bytes"]) == (7, 2_000_000)
    assert saved["filter"]["languages"] == ["de", "fr"]
    assert "secret" not in text


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)


@pytest.mark.slow
def test_a_failed_tokenizer_download_names_the_way_out(tmp_path):
    code = f"import webtext; exit(webtext.main(['dataset', '--out', {str(tmp_path / 'out')!r}]))"
    done = python(code, env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")})
    assert done.returncode == 1
    assert "--set tokenizer.name=bytes" in done.stderr


def test_help_imports_no_heavy_library():
    calls = "; ".join(f"webtext.main([{name!r}, '--help'])" for name in webtext.cli.COMMANDS)
    loaded = python(f"import sys, webtext; {calls}; print(*sys.modules)", check=True).stdout.split()
    assert not {"apache_beam", "torch", "numpy", "pyarrow"} & set(loaded)


def test_a_missing_extra_gets_its_install_command(demo, tmp_path):
    arguments = ["pretrain", "--data", str(demo), "--out", str(tmp_path / "run")]
    done = python(f"import sys, webtext; sys.modules['torch'] = None; exit(webtext.main({arguments}))")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "[train]" in done.stderr


PROGRESS = """
import time
from webtext.core import progress
progress._QUICK_SECONDS = 0
with progress.Progress("stage", 4, "pages") as meter:
    time.sleep(0.2)
    meter.update(1)
"""


def test_progress_is_plain_lines_in_a_pipe_and_a_bar_on_a_terminal():
    first, last = python(PROGRESS).stderr.splitlines()
    assert first.startswith("stage: 1/4 pages, ")
    assert (first.endswith(" s left"), "took" in last) == (True, True)
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    subprocess.run([sys.executable, "-c", PROGRESS], stderr=theirs, check=True)
    assert b"\rstage:  25%|" in os.read(ours, 10_000)
