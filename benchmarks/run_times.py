"""Says how long `advisor run` records, with and without `--try`: one script at a time, with no compiler cache.

    python -m benchmarks.run_times RUNS [NAME...] [--no-trials]

A run without `--try` is the first start of a run with it, so one run gives both times.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from advisor.runner import savings
from advisor.runner.manifest import CONTROL, Folder
from benchmarks import hand_edits

POLL_S = 0.1
FIRST_STEPS = 3
STOP_EARLY = f"""import os
def tick(steps=[]):
    steps.append(None)
    len(steps) < {FIRST_STEPS} or os._exit(0)
"""


def first_steps_s(name):
    """The script's own start-up and first steps."""
    began = time.monotonic()
    subprocess.run([sys.executable, "-c", STOP_EARLY + hand_edits.edited(name, [])], stdout=sys.stderr, check=True)
    return time.monotonic() - began


def phases_of(name, folder, trials):
    """When each phase began, in seconds."""
    command = [sys.executable, "-m", "advisor.runner", "--save", folder.path, *["--try"] * trials]
    with tempfile.TemporaryDirectory() as cache:
        began, phases = time.monotonic(), []
        environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": cache}
        process = subprocess.Popen([*command, hand_edits.script(name)], stdout=sys.stderr, env=environment)
        while process.poll() is None:
            time.sleep(POLL_S)
            with suppress(FileNotFoundError):
                if (doing := folder.read().doing) != (phases and phases[-1][0]):
                    phases.append((doing, round(time.monotonic() - began, 1)))
        return [*phases, ("ended", round(time.monotonic() - began, 1))]


def measure(runs, name, trials):
    first_steps_s(name)  # or this side alone would pay for a cold disk
    own, folder = first_steps_s(name), Folder(runs / name)
    phases = phases_of(name, folder, trials)
    after_profile = phases[[doing for doing, _ in phases].index("profiling") + 1][1]
    run = folder.read()
    best, control = savings.best(run, run.trials), savings.measured(run, CONTROL)
    result = {
        "script": name,
        "own_s": round(own, 1),
        "added_s": round(after_profile - own, 1),
        "whole_s": phases[-1][1],
        "best": best,
        "measured": (saving := savings.measured(run, best)) and round(saving.expected, 3),
        "control_gains": control and control.gains,
        "stop": run.stop and run.stop.message,
    }
    print(json.dumps(result), flush=True)
    (runs / f"{name}.json").write_text(json.dumps(result | {"phases": phases}))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path)
    parser.add_argument("names", nargs="*", default=list(hand_edits.EDITS))
    parser.add_argument("--no-trials", action="store_true")
    given = parser.parse_args()
    for name in given.names:
        measure(given.runs, name, not given.no_trials)


if __name__ == "__main__":
    main()
