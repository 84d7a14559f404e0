"""The real pages through an earlier commit and through this tree, in turns.

python -m benchmarks.against_release COMMIT [--rounds 2] [--uncompiled] [--texts N] [-- FLAGS OF `webtext dataset`]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.generated import Writer, write_texts
from benchmarks.measure import PAGE_SETS, compile_source, data_folder, measure

HERE = Path(__file__).parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--uncompiled", action="store_true", help="leave the core of that commit as Python")
    parser.add_argument("--texts", type=int, help="take so many generated documents in place of the pages")
    args = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, seconds, ids = Path(name), {args.commit: 0.0, "this tree": 0.0}, set()
        if args.texts:
            inputs = [write_texts(scratch / "texts.jsonl", Writer().with_pairs(args.texts))]
        else:
            inputs = [data_folder() / "pages" / f"{name}.warc.gz" for name in PAGE_SETS]
        archive = subprocess.check_output(["git", "archive", args.commit], cwd=HERE)
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", scratch], check=True)
        if (scratch / "setup.py").exists() and not args.uncompiled:
            subprocess.run([sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"], cwd=scratch, check=True)
        compile_source()
        trees = [(args.commit, scratch), ("this tree", HERE)]
        for number in range(args.rounds):
            for label, tree in trees[:: -1 if number % 2 else 1]:
                out = scratch / f"out-{number}-{tree.name}"
                command = [sys.executable, "-P", "-m", "webtext", "dataset", *inputs, "--out", out, *args.flags]
                cost = measure(["env", f"PYTHONPATH={tree}", *command])
                ids.add(corpus_id := json.loads((out / "manifest.json").read_text())["corpus_id"])
                seconds[label] += max(cost.cpu, cost.wall)
                print(f"{label}: {cost}; corpus {corpus_id[:12]}", flush=True)
    print(f"This tree takes {seconds['this tree'] / seconds[args.commit]:.2f} times as long as {args.commit}.")
    print("The corpus is the same." if len(ids) == 1 else "The corpora differ.")


if __name__ == "__main__":
    main()
