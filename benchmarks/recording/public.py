"""Checks `advisor run` on programs from public repositories, against a timer of its own.

    python -m benchmarks recording public prepare CHECKOUTS
    python -m benchmarks recording public record CHECKOUTS RUNS [JOB...]   (needs a CUDA GPU)
    python -m benchmarks recording public keep RUNS fixtures/public/MACHINE [JOB...]   (these keep their traces)
    python -m benchmarks recording public score fixtures/public

CHECKOUTS holds a clone of each repository in `repositories.py`. The programs share the machine as `turns` describes.
A job is NAME.hand or NAME.hand2, NAME.1 (a run), NAME.try (a run with trials),
or NAME for the first and three runs.
"""

import argparse
import json
import lzma
import math
import os
import re
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks.recording import repositories, turns
from benchmarks.recording.repositories import CIFAR, PROGRAMS

HERE = Path(__file__).resolve().parent
BY_HAND, REPORTED = "by-hand.json", "reported.json"


def prepare(checkouts):
    with ProcessPoolExecutor() as pool:
        for part in [pool.submit(part, checkouts) for part in repositories.PARTS]:
            part.result()


def surroundings(checkouts, name):
    """The folder that a program runs in, and its environment."""
    program = PROGRAMS[name]
    checkout = checkouts / program.checkout
    return checkout / program.folder, {
        "PYTHONPATH": os.pathsep.join(map(str, [checkout, checkouts / "site", HERE.parents[1]])),
        "PATH": f"{checkouts / 'site'}{os.pathsep}{os.environ['PATH']}",
        **({"MADE_UP_CIFAR": "1"} if name in CIFAR else {}),
    }


def start(machine, checkouts, name, log, deadline, runner=None):
    """Under advisor, with the options in `runner`; or else timed by hand."""
    folder, environment = surroundings(checkouts, name)
    advisor = ["-m", "advisor.runner", *turns.NO_LIMIT, *runner] if runner else []
    command = [sys.executable, *advisor, HERE / "inside.py", *PROGRAMS[name].command.split()]
    machine.run(command, log, deadline, environment | ({} if runner else {"BY_HAND": PROGRAMS[name].step}), cwd=folder)


def record(given):
    machine, deadline = turns.Turns(), time.time() + given.limit
    given.runs.mkdir(parents=True, exist_ok=True)

    def one(label):
        name, kind = label.split(".")
        runner = ["--save", given.runs / label, *["--try"] * (kind == "try")] if "hand" not in kind else None
        start(machine, given.checkouts, name, given.runs / f"{label}.log", deadline, runner)
        print(f"{given.limit + time.time() - deadline:4.0f} s, {machine.taken_s:4.0f} in turns: {label}", flush=True)

    whole = (".hand", ".1", ".2", ".3")
    with ThreadPoolExecutor(given.at_once) as pool:
        list(pool.map(one, [job + end for job in given.jobs for end in ([""] if "." in job else whole)]))


def keep(runs, fixtures, traced):
    """One machine's records, times by hand and reported steps; and some traces, without the programs' Python frames."""
    import advisor
    from benchmarks.recording import pack

    timed, reported = defaultdict(list), {}
    for log in sorted(runs.glob("*.hand*.log")):
        timed[log.name.split(".")[0]] += map(float, re.findall(r"by hand: ([\d.]+)", log.read_text(errors="replace")))
    times = {name: median(each) for name, each in timed.items() if each}
    for path in sorted(runs.glob("*/trace.json.gz")):
        (target := fixtures / path.parent.name).mkdir(parents=True, exist_ok=True)
        record = json.loads(path.with_name("run.json").read_text()) | {"places": None}
        (target / "run.json").write_text(json.dumps(record) + "\n")
        baseline = advisor.analyze(path.parent).baseline
        reported[target.name] = {"step_ms": round(baseline.step_ns / 1e6, 2), "limit": baseline.limit}
        if target.name in traced:
            trace = json.loads(pack.unpacked(path))
            trace["traceEvents"] = [event for event in trace["traceEvents"] if event.get("cat") != "python_function"]
            (target / "trace.json.xz").write_bytes(lzma.compress(pack.slim(json.dumps(trace))))
    for name, values in ((BY_HAND, times), (REPORTED, reported)):
        (fixtures / name).write_text(json.dumps(values, indent=1) + "\n")


def score(fixtures):
    from advisor.runner import savings
    from advisor.runner.manifest import Folder

    errors, limits = defaultdict(list), defaultdict(list)
    for folder in sorted((path.parent for path in fixtures.rglob("run.json")), key=lambda path: (path.stem, path)):
        run = Folder(folder).read()
        by_hand, reported = (json.loads(folder.with_name(name).read_text()) for name in (BY_HAND, REPORTED))
        line = f"{folder.relative_to(fixtures)!s:28}"
        if found := reported.get(folder.name):
            error = found["step_ms"] / by_hand.get(folder.stem, math.nan) - 1
            line += f" {found['step_ms']:6.1f} ms {error:+5.0%}  {found['limit'] or 'neither':7}"
            errors[folder.stem] += [error] * (folder.stem in by_hand)
            limits[folder.stem].append(found["limit"])
        if saving := savings.measured(run, best := savings.best(run, run.trials)) if run.trials else None:
            line += f"  {best} saved {saving.expected:.0%}"
        print(line)
    off = {name: f"{median(each):+.0%}" for name, each in errors.items() if abs(median(each)) > 0.1}
    every = [abs(error) for each in errors.values() for error in each]
    print(
        f"{sum(error <= 0.1 for error in every)} of {len(every)} runs are within 10%. Of {len(errors)} programs, not:",
        off,
    )
    thrice = {name: set(each) for name, each in limits.items() if len(each) > 2}
    print(f"Of {len(thrice)} with three runs, the limit varied in:", [name for name in thrice if len(thrice[name]) > 1])


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    tasks, folder = parser.add_subparsers(dest="task", required=True), lambda path: Path(path).resolve()
    tasks.add_parser("prepare").add_argument("checkouts", type=folder)
    tasks.add_parser("score").add_argument("fixtures", type=folder)
    add = tasks.add_parser("keep").add_argument
    add("folders", type=folder, nargs=2)
    add("jobs", nargs="*")
    add = tasks.add_parser("record").add_argument
    add("checkouts", type=folder)
    add("runs", type=folder)
    add("jobs", nargs="*", default=list(PROGRAMS))
    add("--at-once", type=int, default=os.cpu_count())
    add("--limit", type=float, default=3600, help="seconds; runs that have ended by then are kept")
    given = parser.parse_args(argv)
    if given.task == "prepare":
        prepare(given.checkouts)
    elif given.task == "record":
        record(given)
    elif given.task == "keep":
        keep(*given.folders, given.jobs)
    else:
        score(given.fixtures)


if __name__ == "__main__":
    main()
