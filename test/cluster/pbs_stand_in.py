"""A stand-in for qsub, qstat and qdel, after the manuals of PBS Professional and Torque.

Usage: pbs_stand_in.py STATE_DIR pro|torque COMMAND ARGUMENTS...
It has the queues workq and gpuq, and really runs jobs, with their walltime enforced.
"""

import getopt
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

STATE, FLAVOUR, COMMAND, *ARGUMENTS = sys.argv[1:]
TORQUE = FLAVOUR == "torque"
ENDED = "C" if TORQUE else "F"
KILL_DELAY = 5


def fail(status, message):
    print(f"{COMMAND}: {message}", file=sys.stderr)
    sys.exit(status)


def save(folder, index, **attributes):
    (folder / "new").write_text(json.dumps(attributes))
    (folder / "new").replace(folder / f"{index}.json")


def qsub():
    try:
        pairs, [script] = getopt.getopt(ARGUMENTS, "VA:j:l:N:o:q:S:v:" + ("t:" if TORQUE else "J:"))
    except getopt.GetoptError as error:
        fail(2, error)
    options = dict(pairs)
    resources = dict(
        r.split("=", 1) for flag, text in pairs if flag == "-l" for r in text.split(",")
    )
    if options.get("-q", "workq") not in ("workq", "gpuq"):
        fail(170, "Unknown queue")
    if not re.fullmatch(r"[A-Za-z]\S{0,14}", options.get("-N", "STDIN")):
        fail(2, "illegal -N value")
    array = re.fullmatch(r"(\d+)-(\d+)(?:%(\d+))?", options.get("-J", options.get("-t", "")))
    indices = list(range(int(array[1]), int(array[2]) + 1)) if array else [""]
    if array and len(indices) < 2 and not TORQUE:
        fail(2, "illegal -J value")
    folder = Path(STATE, str(len(list(Path(STATE).glob("[0-9]*"))) + 1))
    folder.mkdir()
    (folder / "script").write_text(Path(script).read_text())
    for index in indices:
        save(folder, index, job_state="Q")
    print(f"{folder.name}{'[]' if array else ''}.server", flush=True)
    if os.fork() == 0:
        os.setsid()
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        execute(folder, indices, int((array and array[3]) or len(indices)), options, resources)


def execute(folder, waiting, at_once, options, resources):
    limit = 0
    for part in resources.get("walltime", "600").split(":"):
        limit = limit * 60 + int(part)
    environment = dict(os.environ) if "-V" in options else {"PATH": "/usr/bin:/bin"}
    environment["PBS_QUEUE"] = options.get("-q", "workq")
    environment["PBS_NUM_PPN" if TORQUE else "NCPUS"] = resources.get("ncpus", "1")
    if int(resources.get("ngpus", 0)) > 4:
        comment = "Can Never Run: Insufficient amount of resource: ngpus"
        save(folder, waiting[0], job_state="Q", comment=comment)
        while not (folder / "deleted").exists():
            time.sleep(0.05)
    running, stopped = {}, {}
    while waiting or running:
        deleted = (folder / "deleted").exists()
        while waiting and (deleted or len(running) < at_once):
            index = waiting.pop(0)
            if deleted:
                save(folder, index, job_state=ENDED)
                continue
            variable = {"PBS_ARRAYID" if TORQUE else "PBS_ARRAY_INDEX": str(index)} if index else {}
            command = [options.get("-S", "/bin/sh"), folder / "script"]
            job = subprocess.Popen(
                command, cwd=STATE, env=environment | variable, start_new_session=True
            )
            running[index] = job, time.monotonic()
            save(folder, index, job_state="R")
        for index, (job, start) in list(running.items()):
            overdue = time.monotonic() - start > limit
            if job.poll() is not None:
                status = 256 - job.returncode if job.returncode < 0 else job.returncode
                if index in stopped and not deleted:
                    status = -11 if TORQUE else -29
                with suppress(ProcessLookupError):
                    os.killpg(job.pid, signal.SIGKILL)
                save(folder, index, job_state=ENDED, Exit_status=status)
                del running[index]
            elif (deleted or overdue) and index not in stopped:
                stopped[index] = time.monotonic()
                os.killpg(job.pid, signal.SIGTERM)
            elif index in stopped and time.monotonic() - stopped[index] > KILL_DELAY:
                os.killpg(job.pid, signal.SIGKILL)
        time.sleep(0.05)


def jobs_of(folder):
    return {path.name[:-5]: json.loads(path.read_text()) for path in folder.glob("*.json")}


def folder_of(job):
    folder = Path(STATE, re.match(r"\d+", job)[0])
    if not folder.is_dir():
        fail(153, f"Unknown Job Id {job}")
    return folder


def qstat():
    if ARGUMENTS == ["--version"]:
        print("Version: 6.1.2", file=sys.stderr) if TORQUE else print("pbs_version = 20.0.1")
        return
    flags, wanted = getopt.getopt(ARGUMENTS, "ftx")
    if not wanted:
        for folder in Path(STATE).glob("[0-9]*"):
            if any(job["job_state"] != ENDED for job in jobs_of(folder).values()):
                print(folder.name)
        return
    folder = folder_of(wanted[0])
    jobs = jobs_of(folder)
    finished = all(job["job_state"] == ENDED for job in jobs.values())
    if TORQUE and ("-x", "") in flags:
        print("<Data></Data>")  # -x means XML here
        return
    if finished and not TORQUE and ("-x", "") not in flags:
        fail(35, f"{wanted[0]} Job has finished, use -x or -H to obtain historical job information")
    if "" not in jobs:
        print(f"Job Id: {folder.name}[].server\n    job_state = {ENDED if finished else 'B'}\n")
        jobs = jobs if ("-t", "") in flags else {}
    for index, attributes in jobs.items():
        print(f"Job Id: {folder.name}{f'[{index}]' if index else ''}.server")
        if index and attributes["job_state"] == "F":
            attributes["job_state"] = "X"
        for name, value in attributes.items():
            line = f"    {name.lower() if TORQUE else name} = {value}"
            print("\n\t".join(line[at : at + 50] for at in range(0, len(line), 50)))
        print()


def qdel():
    for job in ARGUMENTS:
        (folder_of(job) / "deleted").touch()


{"qsub": qsub, "qstat": qstat, "qdel": qdel}[COMMAND]()
