"""benchmarks/gpu_check.py, with small programs for its parts."""

import psutil

from benchmarks.gpu_check import Part, check

STUCK = (
    "import subprocess, sys; child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)']); "
    "print('child', child.pid); child.wait()"
)


def test_the_report_has_each_outcome_and_its_output(tmp_path):
    parts = [
        Part("first", ["-c", "import os; print('offline', os.environ['HF_HUB_OFFLINE'])"], 30),
        Part("second", ["-c", "raise SystemExit('too slow')"], 30),
    ]
    assert check(parts[:1], tmp_path / "report") and not check(parts, tmp_path / "report")
    text = (tmp_path / "report").read_text()
    assert all(part in text for part in ("| first | passed", "offline 1", "| second | failed", "too slow"))


def test_a_part_that_runs_out_of_time_is_ended_with_its_children_and_a_first_one_ends_the_check(tmp_path):
    assert not check([Part("stuck", ["-c", STUCK], 2), Part("later", ["-c", ""], 30)], tmp_path / "report")
    text = (tmp_path / "report").read_text()
    assert "| stuck | out of time" in text and "later" not in text
    children = [each for each in psutil.process_iter() if f"child {each.pid}\n" in text]
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(children, 1)[1])
