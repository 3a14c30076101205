"""Checks `advisor fix` on programs from public repositories: each patch is applied, and timed without advisor.

    python -m benchmarks recording patches record CHECKOUTS RESULTS [NAME...]   (needs a CUDA GPU and LibCST)
    python -m benchmarks recording patches score RESULTS

CHECKOUTS is what `public prepare` has filled. The programs share the machine as `turns` describes.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.recording import public, turns
from benchmarks.recording.public import surroundings
from benchmarks.recording.repositories import PROGRAMS, Public

PROGRAMS["small-gpt"] = Public("advisor/own", "", ".", "small_gpt.py")  # the README's
LAST_STARTS_S = 100  # of the limit, for the last race and the timer by hand


def _command(name):
    return [str(public.HERE / "inside.py"), *PROGRAMS[name].command.split()]


def fix(results, name, deadline):
    """As the command does, but without the libraries that reports need."""
    from advisor import actions
    from advisor.fixing import heading, offer
    from advisor.runner.manifest import ACTIONS
    from advisor.runner.supervisor import Request, Supervisor

    def make(send, run):
        starts = [None]

        def counted(order):
            starts.append(order)
            print(f"advisor: start {len(starts)}, {deadline - time.time():.0f} s left", file=sys.stderr, flush=True)
            return send(order)

        found = offer.make(counted, run, actions.having("patch"), deadline - time.time(), unsafe=False)
        (results / f"{name}.txt").write_text("\n".join(heading.lines(found)) + "\n")
        (results / f"{name}.patch").write_bytes(heading.patch(found))
        times = {"before": found.switched.before_ns, "switched": found.switched.after_ns} if found.switched else {}
        times |= {"before": found.figures.before_ns, "patched": found.figures.after_ns} if found.figures else {}
        stated = {
            "changes": [each.id for each in found.made],
            "options": [word for each in found.switches for word in each.options],
            "starts": len(starts),
            "hurried": bool(found.untried or found.unproven),
            "stated": times,
        }
        (results / f"{name}.json").write_text(json.dumps(stated))

    Supervisor(Request(_command(name), results / name, None, ACTIONS, 3600, timeout_s=3600)).record(make)


def _patched(checkouts, name, patch):
    """A copy, since programs share checkouts. A GPU's node may have no git."""
    root, repository = checkouts / f"patched-{name}", PROGRAMS[name].checkout

    def copy(source, target):
        (shutil.copy if source.endswith(".py") else os.link)(source, target)

    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(checkouts / repository, root / repository, symlinks=True, copy_function=copy)
    (root / "site").symlink_to(checkouts / "site")
    folder, environment = surroundings(root, name)
    write = "[open(p, 'wb').write(b) for p, b in d.applied(sys.stdin.buffer.read()).items()]"
    own = [sys.executable, "-c", f"import sys, advisor.runner.source.diffs as d; {write}"]
    if patch:
        command = ["git", "apply"] if shutil.which("git") else own
        subprocess.run(command, input=patch, cwd=folder, env=os.environ | environment, check=True)
    return root


def check(machine, given, name, deadline):
    if deadline - time.time() < 2 * LAST_STARTS_S:
        return

    def by_hand(label, checkouts, options=()):
        folder, environment = surroundings(checkouts, name)
        command, log = [sys.executable, *_command(name), *options], given.results / f"{name}.{label}.log"
        machine.run(command, log, deadline, environment | {"BY_HAND": PROGRAMS[name].step}, cwd=folder)

    folder, environment = surroundings(given.checkouts, name)
    last = min(time.time() + given.budget, deadline - LAST_STARTS_S)
    call = f"import pathlib, {__spec__.name} as p; p.fix(pathlib.Path({str(given.results)!r}), {name!r}, {last})"
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(by_hand, "before", given.checkouts)]
        machine.run([sys.executable, "-c", call], given.results / f"{name}.log", deadline, environment, cwd=folder)
        if (answer := given.results / f"{name}.json").exists():
            patch, options = answer.with_suffix(".patch").read_bytes(), json.loads(answer.read_text())["options"]
            root = _patched(given.checkouts, name, patch)
            jobs += [pool.submit(by_hand, "patched", root)] if patch else []
            jobs += [pool.submit(by_hand, "switched", root, options)] if options else []
    for job in jobs:
        job.result()
    print(f"{deadline - time.time():4.0f} s left, {machine.taken_s:4.0f} in turns: {name}", flush=True)


def record(given):
    given.results.mkdir(parents=True, exist_ok=True)
    (given.checkouts / "own").mkdir(exist_ok=True)
    shutil.copy(public.HERE.parent / "programs/small_gpt.py", given.checkouts / "own")
    machine, deadline = turns.Turns(), time.time() + given.limit
    with ThreadPoolExecutor(given.at_once) as pool:
        jobs = [pool.submit(check, machine, given, name, deadline) for name in given.names]
    for job in jobs:
        job.result()


def score(results):
    for path in sorted(results.glob("*.json")):
        found = json.loads(path.read_text())
        logs = {log.suffixes[-2][1:]: log.read_text(errors="replace") for log in results.glob(f"{path.stem}.*.log")}
        hand = {key: float(at[1]) for key, text in logs.items() if (at := re.search(r"by hand: ([\d.]+)", text))}
        print(
            f"{path.stem:20} {found['starts']:2} starts{'*' * found['hurried']}", *found["changes"], *found["options"]
        )
        for label, times in (("stated", {k: v / 1e6 for k, v in found["stated"].items() if v}), ("by hand", hand)):
            parts = (f"{k} {v:.2f} ms ({1 - v / times.get('before', v):.0%})" for k, v in sorted(times.items()))
            print(f"    {label:8}", *parts)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    tasks, folder = parser.add_subparsers(dest="task", required=True), lambda path: Path(path).resolve()
    tasks.add_parser("score").add_argument("results", type=folder)
    add = tasks.add_parser("record").add_argument
    add("checkouts", type=folder)
    add("results", type=folder)
    add("names", nargs="*", default=list(PROGRAMS))
    add("--at-once", type=int, default=os.cpu_count())
    add("--budget", type=float, default=900, help="seconds, for each program's search")
    add("--limit", type=float, default=3600, help="seconds; what is measured by then is kept")
    given = parser.parse_args()
    record(given) if given.task == "record" else score(given.results)


if __name__ == "__main__":
    main()
