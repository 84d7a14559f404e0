"""Starting, signalling and killing real ranks, under every launcher."""

import dataclasses
import functools
import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.support.ports import free_port
from tests.support.runs import program
from tests.train.processes import ENDLESS, finish, wait_for
from tests.train.rig import assert_same_curve, command, logged, on_ranks, pretrain, small
from webtext.core.errors import UsageError, WebtextError
from webtext.train.checkpoint.description import saved_steps
from webtext.train.launch import cluster
from webtext.train.launch.environment import Launcher, find_launcher


def ranks_of(process):
    """The children of the fork server, in the order of their start."""
    children = psutil.Process(process.pid).children()
    return sorted((rank for child in children for rank in child.children()), key=lambda rank: rank.pid)


def slurm(rank, port):
    variables = {"SLURM_PROCID": str(rank), "SLURM_LOCALID": str(rank), "SLURM_NTASKS": "2", "SLURM_STEP_ID": "0"}
    return variables | {"SLURM_STEP_TASKS_PER_NODE": "2", "MASTER_PORT": str(port)}


def fail_on_rank_one(settings, mesh, how):
    if mesh.world.rank == 1:
        if how == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        raise ValueError("a planted fault")
    if how == "killed":
        mesh.world.barrier()  # which breaks, so that the others have errors of their own
    time.sleep(70)  # as in a collective of NCCL, which never learns of a failure


@pytest.mark.parametrize(
    ("how", "message"),
    [("raises", "Rank 1 failed.*a planted fault"), ("killed", "Rank 1 .* SIGKILL")],
)
def test_when_one_rank_fails_all_stop_with_its_error(how, message):
    started = time.monotonic()
    with pytest.raises(WebtextError, match=f"(?s){message}"):
        on_ranks(functools.partial(fail_on_rank_one, how=how), small(dp=3))
    assert time.monotonic() - started < 60


def listening_addresses(settings, mesh):
    mesh.world.barrier()
    return {found.laddr.ip for found in psutil.Process().net_connections() if found.status == psutil.CONN_LISTEN}


def test_ranks_that_we_start_listen_on_loopback_only():
    assert set.union(*on_ranks(listening_addresses, small(dp=2))) == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("flags", "number", "whole_group"),
    [
        (["--tp=2"], signal.SIGTERM, False),
        pytest.param([], signal.SIGTERM, False, marks=pytest.mark.slow),
        pytest.param(["--dp=2"], signal.SIGTERM, True, marks=pytest.mark.slow),
        pytest.param(["--dp=2"], signal.SIGINT, True, marks=pytest.mark.slow),
    ],
)
def test_a_signal_saves_and_exits(corpus, run, start, tmp_path, flags, number, whole_group):
    (tmp_path / "train.py").write_text("raise SystemExit('the user\\'s own train.py was imported')")
    process = start([sys.executable, "-P", *command(corpus, run, *flags, **ENDLESS)[1:]], cwd=tmp_path)
    wait_for(lambda: logged(run), process)
    (os.killpg if whole_group else os.kill)(process.pid, number)
    output = finish(process, 1 if number == signal.SIGINT else 0)
    assert "same command" in output and "Warning" not in output and "Traceback" not in output
    assert saved_steps(run) == [logged(run)[-1][0]]


@pytest.mark.slow
def test_a_script_needs_no_main_guard_to_start_ranks(corpus, run, start, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import sys, webtext; print('the script runs'); sys.exit(webtext.main())")
    output = finish(start([sys.executable, script, *command(corpus, run, "--dp=2", "--steps=1")[3:]]))
    assert output.count("the script runs") == 1


@pytest.mark.slow
def test_ranks_end_when_their_parent_is_killed(corpus, run, start):
    process = start(command(corpus, run, "--tp=2", **ENDLESS))
    wait_for(lambda: logged(run), process)
    assert len(ranks_of(process)) == 2
    process.kill()
    finish(process, -signal.SIGKILL)
    assert pretrain(corpus, run, "--steps=1") == 0  # so the lock is free


@pytest.mark.slow
def test_eight_ranks_killed_in_the_middle_of_a_save_resume_on_three_stages(corpus, run, unbroken, start):
    # Every rank writes its files before any description is written. Rank 0 is held there, in the second save.
    held = "import time, webtext.train.checkpoint.description as d; write = d.Checkpoint.write\n"
    held += "d.Checkpoint.write = lambda self: time.sleep(600) if self.state.step == 10 else write(self)"
    (run.parent / "sitecustomize.py").write_text(held)
    path = os.pathsep.join(filter(None, [str(run.parent), os.environ.get("PYTHONPATH")]))
    process = start(command(corpus, run, "--tp=2", "--pp=2", "--dp=2", "--zero=2"), PYTHONPATH=path)
    wait_for(lambda: list(run.glob("checkpoints/.step-10*/tokenizer.json")), process)
    ranks_of(process)[0].kill()
    assert "Rank 0 was killed by SIGKILL" in finish(process, 1)
    assert saved_steps(run) == [5]
    assert logged(run)[-1][0] >= 10  # training goes on during a save

    assert pretrain(corpus, run, "--pp=3") == 0
    assert_same_curve(run, unbroken)


@pytest.fixture(scope="module")
def self_launched(corpus, tmp_path_factory):
    run = tmp_path_factory.mktemp("self-launched")
    assert pretrain(corpus, run, "--tp=2", "--dp=2") == 0
    return run


@pytest.mark.slow
def test_mpirun_gives_the_losses_of_a_self_launched_run(corpus, run, self_launched, start):
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    mpirun = [program("mpirun"), *as_root, "--oversubscribe", "-n", "4"]
    output = finish(start([*mpirun, *command(corpus, run, "--tp=2")]))
    assert output.count("Finished at step 20") == 1
    assert_same_curve(run, self_launched, tolerance=1e-6)


@pytest.mark.slow
def test_two_torchrun_nodes_give_the_losses_of_a_self_launched_run(corpus, run, self_launched, start):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    nodes = [start([*torchrun, f"--node-rank={node}", *command(corpus, run, "--tp=2")[1:]]) for node in (0, 1)]
    assert "4 cpu ranks (--tp 2 --dp 2)" in "".join(map(finish, nodes))
    assert_same_curve(run, self_launched, tolerance=1e-6)


@pytest.mark.slow
def test_under_a_launcher_all_ranks_save_when_one_is_signalled(corpus, run, start):
    port = free_port()
    ranks = [start(command(corpus, run, "--tp=2", **ENDLESS), **slurm(rank, port)) for rank in (0, 1)]
    wait_for(lambda: logged(run), ranks[0])
    ranks[1].terminate()
    assert "The same command carries on" in "".join(map(finish, ranks))
    assert saved_steps(run) == [logged(run)[-1][0]]


@pytest.mark.slow
def test_under_a_launcher_every_rank_reports_the_error_of_the_one_that_failed(corpus, run, start, tmp_path):
    copy = shutil.copytree(corpus, tmp_path / "corpus")
    (copy / "tokens/train-00001.bin").write_bytes(b"")
    port = free_port()
    ranks = [start(command(data, run, **ENDLESS), **slurm(rank, port)) for rank, data in enumerate([corpus, copy])]
    for rank in ranks:
        assert "train-00001.bin is damaged" in finish(rank, 1)


@pytest.mark.slow
@pytest.mark.parametrize("silent", [0, 1])
def test_under_a_launcher_a_rank_that_falls_silent_ends_the_others(corpus, run, start, silent):
    """A stopped process closes no connection, like a machine that has lost its power."""
    quick = "import sys, webtext, webtext.train.launch.cluster as c; c._BEAT_SECONDS = 0.1; sys.exit(webtext.main())"
    port = free_port()
    call = [sys.executable, "-c", quick, *command(corpus, run, **ENDLESS)[3:]]
    ranks = [start(call, **slurm(rank, port)) for rank in (0, 1)]
    wait_for(lambda: logged(run), ranks[0])
    ranks[silent].send_signal(signal.SIGSTOP)
    output = finish(ranks[1 - silent], 1)
    assert f"Rank {silent} " in output and "stopped answering" in output


@pytest.mark.slow
def test_a_rank_that_is_slow_to_clean_up_blames_no_other(corpus, run, start):
    slow = "import sys, time, webtext, webtext.train.launch.cluster as c, webtext.train.metrics as m"
    slow += "; c._BEAT_SECONDS = 0.05; m.MetricsLog.close = lambda log: time.sleep(4); sys.exit(webtext.main())"
    port, call = free_port(), [sys.executable, "-c", slow, *command(corpus, run, "--steps=1")[3:]]
    ranks = [start(call, **slurm(rank, port)) for rank in (0, 1)]
    assert "Finished at step 1" in "".join(map(finish, ranks))


@pytest.mark.parametrize("rank", [0, 1])
def test_a_job_that_is_given_anothers_port_is_told_so_and_leaves_it_alone(rank, monkeypatch):
    monkeypatch.setattr(cluster, "use_loopback", lambda: None)
    first = Launcher("Slurm", 0, 2, 0, 2, "127.0.0.1", free_port(), job="7.0")
    store = cluster._connect(first)
    with pytest.raises(UsageError, match="MASTER_PORT"):
        cluster._connect(dataclasses.replace(first, rank=rank, job="8.0"))
    cluster._connect(dataclasses.replace(first, rank=1)).set("greeting", "from our own rank 1")
    assert store.get("greeting") == b"from our own rank 1"


@pytest.mark.slow
def test_a_call_from_python_leaves_no_process_handler_or_changed_generator(corpus, run, start):
    script = """if True:
        import os, signal, sys, psutil, torch, webtext, webtext.train
        def state():
            handlers = signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)
            return handlers, torch.get_rng_state().tolist(), psutil.Process().children(), torch.get_num_threads()
        before = state()
        assert webtext.main([*sys.argv[1:], "--stop-after=1"]) == webtext.main([*sys.argv[1:], "--tp=2"]) == 0
        assert state() == before
    """
    finish(start([sys.executable, "-c", script, *command(corpus, run, "--steps=2", model__dropout=0.1)[3:]]))


@pytest.mark.parametrize(("given", "spins"), [({}, "3000"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "30000000000")])
def test_idle_threads_soon_sleep_unless_the_user_says_otherwise(given, spins):
    """OpenMP reports its settings as it loads. Loading only torch's copy of it spares the seconds of torch itself."""
    library = next(found.path for found in psutil.Process().memory_maps() if "libgomp" in found.path)
    script = f"import ctypes, webtext.train; ctypes.CDLL({library!r})"
    variables = {name: value for name, value in os.environ.items() if "OMP_" not in name} | {
        "OMP_DISPLAY_ENV": "verbose"
    }
    done = subprocess.run([sys.executable, "-c", script], env=variables | given, capture_output=True, text=True)
    assert f"GOMP_SPINCOUNT = '{spins}'" in done.stderr


SRUN = {"SLURM_PROCID": "11", "SLURM_NTASKS": "16", "SLURM_LOCALID": "3", "SLURM_STEP_TASKS_PER_NODE": "8(x2)"}
SRUN |= {"SLURM_STEP_NODELIST": "gpu[07-09,12],big3", "SLURM_STEP_ID": "0", "ENVIRONMENT": "BATCH"}
TORCHRUN = {"RANK": "5", "WORLD_SIZE": "8", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "4", "MASTER_ADDR": "a"}
# What NVIDIA's enroot hook for PyTorch adds to Slurm's variables.
HOOK = {"RANK": "11", "WORLD_SIZE": "16", "LOCAL_RANK": "3", "MASTER_ADDR": "gpu07", "MASTER_PORT": "61007"}
SALLOC = {"SLURM_PROCID": "0", "SLURM_NTASKS": "16", "SLURM_STEP_ID": "4294967290", "SLURM_STEP_NUM_TASKS": "1"}
MPICH = {"PMI_RANK": "1", "PMI_SIZE": "2", "MPI_LOCALRANKID": "1", "MPI_LOCALNRANKS": "2"}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, None),
        (SRUN, Launcher("Slurm", 11, 16, 3, 8, "gpu07", 29500)),
        (SRUN | {"PMI_RANK": "11", "PMI_SIZE": "16"}, Launcher("Slurm", 11, 16, 3, 8, "gpu07", 29500)),
        (SRUN | TORCHRUN | {"MASTER_PORT": "7"}, Launcher("torchrun", 5, 8, 1, 4, "a", 7)),
        (SRUN | HOOK, Launcher("Slurm", 11, 16, 3, 8, "gpu07", 61007)),
        (HOOK, Launcher("torchrun", 11, 16, 3, 8, "gpu07", 61007)),
        (SALLOC, None),
        (SALLOC | HOOK | {"RANK": "0"}, None),
        (MPICH, Launcher("MPICH", 1, 2, 1, 2, "127.0.0.1", 29500)),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "16", "ENVIRONMENT": "BATCH"}, None),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "1"}, None),
    ],
)
def test_each_launchers_variables_are_understood(variables, expected):
    assert find_launcher(variables, gpus=8) == expected


def test_each_step_of_each_job_has_a_port_of_its_own_that_all_its_ranks_find():
    def port(job, step, rank, inner=None):
        variables = {"SLURM_JOB_ID": str(job), "SLURM_STEP_ID": str(step), "SLURM_PROCID": str(rank)}
        return find_launcher(SRUN | variables | (inner or {})).port

    assert len({port(job, step, rank) for job in range(100, 110) for step in (0, 1) for rank in (0, 9)}) == 20
    assert port(100, 0, 0, TORCHRUN) == port(100, 1, 0, TORCHRUN) != port(101, 0, 0, TORCHRUN)  # an srun for each node


def test_several_nodes_need_an_address():
    with pytest.raises(UsageError, match="Set MASTER_ADDR"):
        find_launcher(MPICH | {"PMI_SIZE": "4"})


def test_a_layout_that_does_not_fit_the_launcher_is_refused_before_the_ranks_meet(corpus, run, monkeypatch, capsys):
    for name, value in slurm(0, free_port()).items():
        monkeypatch.setenv(name, value)
    assert pretrain(corpus, run, "--pp=3") == 2
    assert "the launcher started 2 ranks. The nearest layouts that work: --pp 2" in capsys.readouterr().err
