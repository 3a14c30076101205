"""Lets many scripts share one GPU. They start and compile in parallel, and take turns to be timed.

During a turn all the others are paused, because busy cores slow a host-bound step.
"""

import json
import os
import select
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import asdict

from advisor.runner import script
from advisor.runner.supervisor import Supervisor

LONGEST_TURN_S = 40
NO_LIMIT_S = 3600  # pauses would use up a script's own limits


def signal_others(runs, own, number):
    """Each script has a folder in `runs`, which names its process group."""
    for note in runs.glob("*/.group"):
        with suppress(ProcessLookupError, FileNotFoundError, ValueError):
            if (group := int(note.read_text())) != own:
                os.killpg(group, number)


def give_turns(listener, runs, taken):
    while True:
        connection, _ = listener.accept()
        with connection, suppress(OSError, ValueError):
            group, began = int(connection.recv(32)), time.time()
            signal_others(runs, group, signal.SIGSTOP)
            try:
                connection.send(b"go")
                # It becomes readable when the script ends its turn, or dies.
                while not select.select([connection], [], [], 0.1)[0] and time.time() - began < LONGEST_TURN_S:
                    signal_others(runs, group, signal.SIGSTOP)  # one may have just started
            finally:
                signal_others(runs, group, signal.SIGCONT)
                taken.append(time.time() - began)


@contextmanager
def given_in(runs):
    runs.mkdir(parents=True, exist_ok=True)
    listener, taken = socket.socket(socket.AF_UNIX), []
    listener.bind(str(runs / ".turns"))
    listener.listen()
    threading.Thread(target=give_turns, args=[listener, runs, taken], daemon=True).start()
    yield
    (runs / ".turns").unlink()
    print(f"{len(taken)} turns took {sum(taken):.0f} s")


@contextmanager
def turn(runs):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(runs / ".turns"))
        connection.send(str(os.getpid()).encode())
        connection.recv(2)
        yield
        with suppress(BrokenPipeError):  # its turn was too long
            connection.send(b".")


def environment(name):
    cache = f"{os.environ.get('TMPDIR', '/tmp')}/inductor-{name}"
    return {"OMP_NUM_THREADS": "4", "TORCHINDUCTOR_COMPILE_THREADS": "4", "TORCHINDUCTOR_CACHE_DIR": cache} | os.environ


class SharingHost(script.Host):
    def _attach(self, torch):
        from advisor.runner import clock

        @contextmanager
        def undisturbed(_):
            with turn(self.folder.path.parent):
                yield
            torch.cuda.empty_cache()

        clock.Clock.undisturbed = undisturbed
        super()._attach(torch)


class SharingSupervisor(Supervisor):
    host = ()  # the command that runs a SharingHost

    def launch(self, start, _):
        command = [*self.host, json.dumps(asdict(start))]
        process = subprocess.Popen(command, env=environment(self.folder.path.name), start_new_session=True)
        self.folder.file(".group").write_text(str(process.pid))
        return process

    def record(self):
        try:
            return super().record()
        finally:
            self.folder.file(".group").unlink(missing_ok=True)
