"""Blobs, the sorted exchange, and what a cache key covers."""

import itertools
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from tests.support.runs import corpus_bytes, dataset, steps_run
from tests.support.texts import prose, write_texts
from webtext.pipelines import stages
from webtext.pipelines.engine import exchange, versions
from webtext.pipelines.engine.blobs import END, SORT_KEY, DamagedBlob
from webtext.pipelines.engine.units import Output
from webtext.pipelines.stages.signatures import _make_unique

SCHEMA = pa.schema({"value": pa.int64()})
TOP = Path(__file__).parents[2]


def write(store, seed, rows):
    sort_keys = np.random.default_rng(seed).integers(0, END, rows)
    sort_keys[: rows // 4] = sort_keys[0]  # one position that fills several blocks
    sort_keys[-2:] = 0, END - 1
    return store.write(pa.table({"value": sort_keys, "filler": ["x" * 100] * rows}), sort_keys), sort_keys


def flip(file, bit):
    data = bytearray(Path(file).read_bytes())
    data[bit // 8 % len(data)] ^= 1 << bit % 8
    Path(file).write_bytes(data)


def test_ranges_and_picks_return_exactly_their_rows(state):
    store = state.space.store
    blobs, sort_keys = zip(*(write(store, seed, 5000) for seed in range(3)), strict=True)
    sort_keys = np.concatenate(sort_keys)
    for low, high in itertools.combinations(sorted([0, *sort_keys[[0, 2000, 7000]].tolist(), END]), 2):
        found = store.read(blobs, SCHEMA, low, high)["value"].to_pylist()
        assert sorted(found) == sorted(p for p in sort_keys.tolist() if low <= p < high)
    wanted = np.append(sort_keys[::700], 12345)
    assert sorted(store.pick(blobs, SCHEMA, wanted)["value"].to_pylist()) == sorted(
        sort_keys[np.isin(sort_keys, wanted)]
    )


def test_many_files_are_merged_until_a_reader_opens_few(state, monkeypatch):
    monkeypatch.setattr(exchange, "_FAN_IN", 3)
    monkeypatch.setattr(exchange, "_MERGE_BYTES", 20_000)
    blobs, sort_keys = zip(*(write(state.space.store, seed, 100) for seed in range(25)), strict=True)
    state.set_table("rows", blobs)
    out = Output(state.space, state.job, lambda _: None)
    for unit in exchange.merge_units(state, ["rows"]):
        exchange.merge(out, *unit.arguments)
    state.set_table("rows", out.blobs["rows"])

    units = list(exchange.range_units(state, ["rows"], rows=50))
    assert max(len(unit.arguments[0].blobs) for unit in units) <= 2 * 5
    assert sum(unit.weight for unit in units) == 2500
    found = pa.concat_tables(unit.arguments[0].read(state.space.store, SCHEMA) for unit in units)
    assert found["value"] == found[SORT_KEY]
    assert sorted(found["value"].to_pylist()) == sorted(np.concatenate(sort_keys))


def test_files_that_do_not_overlap_are_not_merged(state, monkeypatch):
    monkeypatch.setattr(exchange, "_FAN_IN", 3)
    state.set_table("rows", [state.space.store.write(pa.table({"value": [n]}), np.array([n])) for n in range(9)])
    assert not list(exchange.merge_units(state, ["rows"]))


@pytest.mark.parametrize(("numbers", "unique"), [([], []), ([3, 9], [3, 9]), ([5, 5, 5, 6, 20], [5, 6, 7, 8, 20])])
def test_texts_whose_hashes_start_alike_get_different_numbers(numbers, unique):
    assert _make_unique(np.array(numbers, np.int64)).tolist() == unique


def test_no_change_to_a_blob_goes_unseen(state):
    store, chance = state.space.store, random.Random(0)
    (table, _), (other, _), plain = write(store, 0, 2000), write(store, 1, 2000), store.write_bytes(b"plain bytes")
    for blob, read in ((table, lambda: store.read([table], SCHEMA)), (plain, lambda: store.read_bytes(plain))):
        file = Path(store.location(blob.name).path)
        whole, swapped = file.read_bytes(), store.location(other.name).read_bytes()
        bits = [*range(-64, 0), *(chance.randrange(8 * blob.size) for _ in range(200))]
        for damage in [*bits, b"", whole[:-1], whole[1:], swapped, None]:
            assert store.has(blob, check_hash=True)
            if damage is None:
                file.unlink()
            elif isinstance(damage, int):
                flip(file, damage)
            else:
                file.write_bytes(damage)
            assert not store.has(blob, check_hash=True)
            with pytest.raises(DamagedBlob):
                read()
            file.write_bytes(whole)


@pytest.mark.slow
def test_a_damaged_file_in_the_cache_redoes_its_unit_and_no_other(tmp_path, capsys):
    out, texts = tmp_path / "out", write_texts(tmp_path / "texts", map(prose, range(40)))
    assert dataset(out, texts) == 0
    expected = corpus_bytes(out)
    blobs = [file for file in out.glob("work/blobs/*/*") if file.stat().st_nlink == 1]
    [tokenized] = (blob for blob in blobs if all(name in blob.read_bytes() for name in (b"tokens\0", b"\0text\0")))
    flip(tokenized, 8 * 5000)
    flip(out / "tokens" / "train-00000.bin", 100)
    flip(next(out.glob("work/results/ledger.order/*/*")), 8 * 60)
    assert dataset(out, texts, beam=("--workers", "1")) == 0  # a real worker, which the failed job takes with it
    assert "is missing or damaged. The whole cache is now checked" in capsys.readouterr().err
    assert steps_run(out) == {"clean: filter": 1, "split: shards": 1, "ledger: order": 1}
    assert corpus_bytes(out) == expected


def test_a_key_covers_its_own_code_and_data_and_no_other(tmp_path):
    shutil.copytree(TOP / "webtext", tmp_path / "webtext", ignore=shutil.ignore_patterns("__pycache__", "train"))
    edits = {
        "core/html/charts.py": {"report"},
        "curate/report/page.html": {"report"},
        "curate/extract/pdf.py": {"extract"},  # which only a function imports
        "curate/extract/selector/model.npz": {"extract"},
        "curate/text/repair.py": {"extract", "clean"},
        "curate/filters/language.py": {"clean"},
        "curate/languages/profiles.npz": {"clean"},
        "curate/filters/gopher.py": set(),  # a filter's code counts only where it is on
        "curate/dedup/signatures.py": {"dedup"},
        "pipelines/jobs.py": set(),
        "pipelines/engine/step.py": set(),
        "pipelines/engine/blobs.py": {"sources", "extract", "clean", "dedup", "shards", "report"},
    }
    check = f"""if True:
        from webtext.pipelines.engine import versions

        def keys():
            for cached in (versions.code_version, versions._hash):
                cached.cache_clear()
            names = {edits["pipelines/engine/blobs.py"]}
            return {{(name, versions.code_version("webtext.pipelines.stages." + name)) for name in names}}

        for file, changed in {edits}.items():
            before = keys()
            with open("webtext/" + file, "a") as opened:
                opened.write("\\n")
            assert {{name for name, _ in keys() - before}} == changed, (file, keys() - before)
    """
    subprocess.run([sys.executable, "-c", check], cwd=tmp_path, check=True)


def test_a_new_library_changes_only_the_keys_of_its_users(monkeypatch):
    def keys():
        return [versions.code_version.__wrapped__(f"{stages.__name__}.{name}") for name in ("extract", "dedup")]

    before, installed = keys(), versions._installed
    monkeypatch.setattr(versions, "_installed", lambda name: installed(name) + "+" * (name == "trafilatura"))
    assert [old == new for old, new in zip(before, keys(), strict=True)] == [False, True]


def test_every_library_of_a_stage_is_in_its_key_or_known_to_change_no_result():
    harmless = {"apache_beam", "backports", "cloudpickle", "compression", "huggingface_hub", "msgspec", "psutil"}
    harmless.add("zlib_ng")
    harmless.add("torch")  # a new one changes only the last digits of a score, which is not worth days of inference
    downloads_and_report = {"protego", "requests", "urllib3", "jinja2", "markupsafe"}  # which are not cached
    modules = [f"{stages.__name__}.{file.stem}" for file in Path(stages.__file__).parent.glob("[!_]*.py")]
    modules += ["webtext.curate.scores.transformer", "webtext.curate.scores.ngrams"]
    imported = {name for module in modules for name in versions.dependencies(module)[1]} - sys.stdlib_module_names
    assert imported - harmless - downloads_and_report == versions.LIBRARIES.keys()
