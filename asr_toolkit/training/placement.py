"""Where this process stands among the workers, as told by whatever started it."""

import os
from dataclasses import dataclass
from pathlib import Path

from asr_toolkit.errors import UserError
from asr_toolkit.training.settings import RunSettings

SCRATCH_VARIABLE = "ASRTK_WORKER_SCRATCH"  # set by our launcher: a folder private to this start
EXIT_PEER_FAILED = 70  # this worker stops only because another did, which tells the cause


@dataclass(frozen=True)
class Placement:
    rank: int  # of this worker, or of the first one that this process is to start
    size: int  # workers on all machines
    local_rank: int = 0
    machines: int = 1
    to_start: int = 0  # workers that this process must start; 0 when it is one itself
    rendezvous: str | None = None  # torch's init_method, when it is already settled

    @property
    def is_leader(self) -> bool:
        return self.rank == 0


def started_by_launcher() -> bool:
    return SCRATCH_VARIABLE in os.environ


def find_placement(run: RunSettings, outdir: Path) -> Placement:
    env = os.environ
    if "RANK" in env and "WORLD_SIZE" in env:  # torchrun, or our launcher
        size = int(env["WORLD_SIZE"])
        machines = max(1, size // int(env.get("LOCAL_WORLD_SIZE", 1)))
        local_rank = int(env.get("LOCAL_RANK", 0))
        meeting = env.get("ASRTK_RENDEZVOUS", "env://")
        return Placement(int(env["RANK"]), size, local_rank, machines, rendezvous=meeting)

    rendezvous: str | None
    # In an interactive shell, the step's other tasks don't run this command.
    tasks = 1 if "SLURM_PTY_PORT" in env else int(env.get("SLURM_STEP_NUM_TASKS", 1))
    if tasks > 1:  # srun
        task, machines = int(env["SLURM_PROCID"]), int(env["SLURM_STEP_NUM_NODES"])
        rendezvous = _slurm_rendezvous(outdir, machines)
        if tasks > machines:  # a task a worker
            return Placement(task, tasks, int(env["SLURM_LOCALID"]), machines, 0, rendezvous)
    elif run.num_nodes > 1:
        if not {"NODE_RANK", "MASTER_ADDR", "MASTER_PORT"} <= env.keys():
            raise UserError(
                f"--num-nodes {run.num_nodes} needs this command started once on each machine: by "
                "srun, by torchrun, or with NODE_RANK, MASTER_ADDR and MASTER_PORT set."
            )
        task, machines, rendezvous = int(env["NODE_RANK"]), run.num_nodes, "env://"
    else:
        task, machines, rendezvous = 0, 1, None
    each = max(1, run.ngpu)
    return Placement(task * each, machines * each, 0, machines, each if each > 1 else 0, rendezvous)


def _slurm_rendezvous(outdir: Path, machines: int) -> str:
    if machines > 1 and "MASTER_ADDR" in os.environ and "MASTER_PORT" in os.environ:
        return "env://"
    parts = ("JOB_ID", "STEP_ID", "RESTART_COUNT")
    step = "-".join(os.environ.get(f"SLURM_{part}", "0") for part in parts)
    return f"file://{outdir.absolute()}/.rendezvous-{step}"
