"""Checks `advisor run --try` against the edit that it reports. Needs a CUDA GPU.

    python -m benchmarks.check_trials RUNS [NAME...] [--budget 300] [--limit 600]

Each script is tried. Then it runs twice more without advisor, as it is and with the best changes written into its
source, under a timer of this file's own. The scripts share the machine as in `record_programs`.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from advisor.runner import savings, script
from advisor.runner.manifest import ACTIONS, CONTROL, Folder, actions_of
from advisor.runner.supervisor import Request
from benchmarks import hand_edits, turns

ITSELF = [sys.executable, "-m", "benchmarks.check_trials"]
WARM_UP_STEPS, LEAD_IN_STEPS, BLOCKS, BLOCK_S = 12, 6, 6, 0.35
SIDES = ("plain", "edited")


class Supervisor(turns.SharingSupervisor):
    host = [*ITSELF, "host"]


def timer(folder, other):
    """Each `yield` lets the script run a step. It waits for the other side, so that their blocks alternate."""
    import torch

    def now():
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter()

    yield from range(WARM_UP_STEPS)
    for block in range(BLOCKS):
        (folder / f"{block}").touch()
        while not (other / f"{block}").exists():
            time.sleep(0.05)
        with turns.turn(folder.parent):
            yield from range(LEAD_IN_STEPS)
            start, steps = now(), 0
            while time.perf_counter() - start < BLOCK_S:
                steps += 1
                yield
            with (folder / "ms").open("a") as file:
                print(1e3 * (now() - start) / steps, file=file)
    os.killpg(0, 9)


def run_timed(folder, other):
    steps = timer(folder, other)

    def tick():
        next(steps)

    sys.argv[1:] = []
    runpy.run_path(str(folder / "script.py"), {"tick": tick}, "__main__")


def wait(processes, deadline):
    """Until all have ended, or one has failed."""
    while time.time() < deadline and None in (codes := [process.poll() for process in processes]) and 1 not in codes:
        time.sleep(0.1)
    for process in processes:
        process.terminate()
        process.wait()


def time_edit(runs, name, variant, log, deadline):
    folders, processes = [runs / f"{name}.{side}" for side in SIDES], []
    for folder, other, actions in zip(folders, folders[::-1], ([], actions_of(variant)), strict=True):
        folder.mkdir()
        (folder / "script.py").write_text(hand_edits.edited(name, actions))
        command, environment = [*ITSELF, "timed", folder, other], turns.environment(name)
        processes.append(subprocess.Popen(command, stdout=log, stderr=log, env=environment, start_new_session=True))
        (folder / ".group").write_text(str(processes[-1].pid))
    wait(processes, deadline)
    return [list(map(float, (f / "ms").read_text().split())) if (f / "ms").exists() else [] for f in folders]


def check(runs, name, budget, deadline):
    with (runs / f"{name}.log").open("a") as log:
        wait([subprocess.Popen([*ITSELF, "try", name, runs, str(budget)], stdout=log, stderr=log)], deadline)
        run = Folder(runs / name).read()
        best = savings.best(run, run.trials)
        plain, edited = time_edit(runs, name, best, log, deadline) if actions_of(best) else ([], [])
    saving, control = savings.measured(run, best), savings.measured(run, CONTROL)
    result = {
        "script": name,
        "best": best,
        "measured": saving and round(saving.expected, 3),
        "by_hand": round(1 - median(edited) / median(plain), 3) if plain and edited else None,
        "control_gains": control and control.gains,
        "finished": run.doing == "done" and not run.stop,
    }
    print(json.dumps(result), flush=True)
    (runs / f"{name}.json").write_text(json.dumps(result | {"plain_ms": plain, "edited_ms": edited}))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=lambda path: Path(path).resolve())
    parser.add_argument("names", nargs="*", default=list(hand_edits.EDITS))
    parser.add_argument("--budget", type=float, default=turns.NO_LIMIT_S, help="seconds for trials, pauses included")
    parser.add_argument("--limit", type=float, default=turns.NO_LIMIT_S, help="seconds in all")
    given = parser.parse_args()
    deadline = time.time() + given.limit
    with turns.given_in(given.runs), ThreadPoolExecutor(len(given.names)) as pool:
        list(pool.map(lambda name: check(given.runs, name, given.budget, deadline), given.names))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["host", start]:
            turns.SharingHost(script.Start(**json.loads(start))).main()
        case ["try", name, runs, budget]:
            command = [os.path.relpath(hand_edits.script(name))]
            Supervisor(Request(command, Path(runs, name), sys.executable, ACTIONS, float(budget), 600)).record()
        case ["timed", folder, other]:
            run_timed(Path(folder), Path(other))
        case _:
            main()
