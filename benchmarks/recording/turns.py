"""Lets many jobs share one GPU. They start and compile in parallel, and take turns to be timed.

During a turn the others are paused, because busy cores slow a CPU-bound step. Those that import or compile go on, on
half of the cores, unless the job has many workers. A batch takes all its turns, plus its longest job between them.
"""

import multiprocessing
import os
import select
import signal
import socket
import subprocess
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median

LONGEST_TURN_S, FEW_WORKERS, TIME_SLICE_S = 40, 4, 0.001
NO_LIMIT = ["--budget", "1h", "--timeout", "1h"]  # pauses would use up a run's own limits
ADDRESS, JOB = "TURNS_ADDRESS", "TURNS_JOB"
CORES = os.sched_getaffinity(0)
ASIDE = set(sorted(CORES, reverse=True)[: len(CORES) // 2])  # a process that is held to these leaves the GPU alone
_in_turn = threading.Event()


def _trees(roots):
    """These processes, and all below them."""
    children = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            children.setdefault(int(path.read_text().rpartition(")")[2].split()[1]), []).append(int(path.parent.name))
    found = list(roots)
    for process in found:
        found += children.get(process, [])
    return found


def _is_aside(process):
    with suppress(ProcessLookupError):
        return os.sched_getaffinity(process) == ASIDE


def _signal(processes, number):
    for process in processes:
        with suppress(ProcessLookupError):
            os.kill(process, number)


def _gpu_is_free():
    """A paused job's kernels run on, and a kernel of ours then waits for their time slice."""
    import torch

    def round_trip():
        start = time.perf_counter()
        torch.ones(1, device="cuda").item()
        return time.perf_counter() - start

    return not torch.cuda.is_available() or median(round_trip() for _ in range(5)) < TIME_SLICE_S


class Turns:
    def __init__(self):
        self._address, self._jobs, self.taken_s = uuid.uuid4().hex, {}, 0.0
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"\0{self._address}")
        self._listener.listen()
        threading.Thread(target=self._give, daemon=True).start()

    def _give(self):
        while True:
            connection, _ = self._listener.accept()
            with connection, suppress(OSError):
                (own, workers), began, paused = connection.recv(64).decode().split(), time.time(), set()

                def pause_others(own=own, paused=paused, is_wide=int(workers) > FEW_WORKERS):
                    others = [pid for job, pid in self._jobs.copy().items() if job != own]
                    paused.update(process for process in _trees(others) if is_wide or not _is_aside(process))
                    _signal(paused, signal.SIGSTOP)

                try:
                    pause_others()
                    while not _gpu_is_free() and time.time() - began < LONGEST_TURN_S / 2:
                        pause_others(is_wide=True)
                    connection.send(b"go")
                    # It becomes readable when the job ends its turn, or dies. Another may have only just started.
                    while not select.select([connection], [], [], 0.25)[0] and time.time() - began < LONGEST_TURN_S:
                        pause_others()
                finally:
                    _signal(paused, signal.SIGCONT)
                    self.taken_s += time.time() - began

    def run(self, command, log, deadline, environment=(), **options):
        """Runs a job until it ends or the deadline comes, and leaves none of its processes."""
        if time.time() > deadline:
            return
        job = uuid.uuid4().hex
        own = {
            **os.environ,
            "TORCHINDUCTOR_COMPILE_THREADS": "4",
            **dict(environment),
            ADDRESS: self._address,
            JOB: job,
        }
        with log.open("w") as file:
            process = subprocess.Popen(command, env=own, stdout=file, stderr=file, **options)
        self._jobs[job] = process.pid
        with suppress(subprocess.TimeoutExpired):
            process.wait(deadline - time.time())
        del self._jobs[job]
        if process.poll() is None:
            tree = _trees([process.pid])
            _signal(tree, signal.SIGCONT)
            process.terminate()  # so that a run hands over what it has
            with suppress(subprocess.TimeoutExpired):
                process.wait(3)
            _signal(tree, signal.SIGKILL)
        process.wait()


@contextmanager
def turn():
    if ADDRESS not in os.environ:
        yield
        return
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(f"\0{os.environ[ADDRESS]}")
        connection.send(f"{os.environ[JOB]} {len(multiprocessing.active_children())}".encode())
        connection.recv(2)
        _in_turn.set()
        try:
            yield
        finally:
            _in_turn.clear()
        with suppress(BrokenPipeError):  # its turn was too long
            connection.send(b".")


def move(cores):
    """Holds this process, and those that it starts, to these cores."""
    if ASIDE and ADDRESS in os.environ and not _in_turn.is_set():
        for thread in os.listdir("/proc/self/task"):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), cores)
        if cores is CORES:
            with turn():  # the GPU may be another's just now
                pass


def come_back():
    """From the cores aside, when the GPU is first used. It returns to them while torch.compile is at work."""
    import torch
    from torch._dynamo import callback

    def compiling(cores, compilation):
        if compilation.callback_trigger.name in ("DYNAMO", "LAZY_BACKWARD"):
            move(cores)

    torch.cuda._lazy_call(partial(move, CORES))
    callback.on_compile_start(partial(compiling, ASIDE))
    callback.on_compile_end(partial(compiling, CORES))
