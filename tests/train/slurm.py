"""A real Slurm of one node, in a folder of its own and on loopback only."""

import contextlib
import getpass
import ipaddress
import os
import socket
import subprocess

import psutil

from tests.support.ports import free_port
from tests.support.runs import program, wait_for

# The node claims four processors, so that two jobs of two tasks run at once on any machine.
CONFIG = """
ClusterName=test
SlurmctldHost={host}({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
LaunchParameters=use_interactive_step
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName={host} NodeAddr={address} CPUs=4
PartitionName=ordinary Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


class Slurm:
    def __init__(self, folder):
        self.folder, self.daemons = folder, []
        self.variables = {"SLURM_CONF": str(folder / "slurm.conf")}

    def start(self):
        # Slurm can bind to one address only: that of the machine's name.
        host, folder = socket.gethostname().partition(".")[0], self.folder
        address = socket.gethostbyname(socket.gethostname())
        assert ipaddress.ip_address(address).is_loopback, f"map {host} to a loopback address in /etc/hosts"
        values = {"host": host, "address": address, "user": getpass.getuser(), "ports": (free_port(), free_port())}
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, **values))
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self._daemon("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_for((folder / "munge.socket").exists)
        self._daemon("slurmctld", "-D")
        self._daemon("slurmd", "-D")
        wait_for(lambda: "idle" in self.call("sinfo", "--noheader", "--format=%t", check=False))

    def _daemon(self, name, *arguments):
        with (self.folder / f"{name}.log").open("w") as log:
            command = [program(name), *arguments]
            self.daemons.append(subprocess.Popen(command, env=os.environ | self.variables, stdout=log, stderr=log))

    def call(self, name, *arguments, check=True):
        command = [program(name), *map(str, arguments)]
        options = {"env": os.environ | self.variables, "capture_output": True, "text": True, "timeout": 120}
        return subprocess.run(command, check=check, **options).stdout.strip()

    def listening_addresses(self):
        connections = (found for daemon in self.daemons for found in psutil.Process(daemon.pid).net_connections())
        return {found.laddr.ip for found in connections if found.status == psutil.CONN_LISTEN}

    def stop(self):
        with contextlib.ExitStack() as stack:
            for daemon in self.daemons:
                stack.callback(daemon.wait, 60)
                stack.callback(daemon.terminate)
            if len(self.daemons) == 3 and (jobs := self.call("squeue", "--noheader", "--format=%i").split()):
                self.call("scancel", *jobs)
                wait_for(lambda: not self.call("squeue", "--noheader"))
