"""Tells whether several tables are one run seen in several ways, the ranks of one job, or separate runs."""

import math
import re
from dataclasses import replace
from itertools import groupby

from advisor.common.doubts import Ambiguous
from advisor.common.words import plural
from advisor.errors import AdvisorError
from advisor.model.profile import Entry, Profile, RunOutline
from advisor.model.serving import AS_FAST

# The rank of an adapter or a factorization is no process, and a number with a leading zero after "gpu" is a date.
_RANK = re.compile(
    r"(?i)(?:(?<!lora.)(?<!lora)(?<!low.)rank|worker|_tp|\btp|default|gpu(?![-_]?0\d)|profiler_out)"
    r"[-_ =:]{0,2}(\d{1,6})"
    r"|^\[?(?:\d+,)?(\d{1,4})[:\]]"
)
_COPY = re.compile("(?i)memcpy|memset|memory_copy|^copy[hd]")
_COLLECTIVE = re.compile("(?i)nccl|rccl")
_COMMUNICATION = r"(?i)[nrx]ccl|gloo:|c10d::|cross_device|all_?(?:reduce|gather|to_?all)|reduce_?scatter|deep_ep"
_TOGETHER = re.compile("(?i)cross_device_reduce|all_?(?:reduce|gather)|reduce_?scatter")
_SHARED_ROWS = 0.8  # of the shorter table, for two to be one table sorted in two ways
_A_SELF_TEST = 0.01  # of the longest run's GPU time; or the smallest size of a sweep
_REPEATS, _COLD, _SETTLED = 2, 1.5, 0.2
# Views of the kernels, best first. Each repeats the others, so a run uses one.
_VIEWS = ("kernel", "grids", "events", "launches")


def rank_in(text: str) -> int | None:
    found = [int(match[1] or match[2]) for match in _RANK.finditer(text)]
    return found[-1] if found else None


def are_rank_numbers(numbers: list[int | None]) -> bool:
    """A sweep's values and dates stand in file names too. Ranks start at zero or follow one another."""
    known = {number for number in numbers if number is not None}
    return len(known) == len(numbers) and (0 in known or max(known) - min(known) == len(known) - 1)


def _communicates(profile: Profile) -> bool:
    return any(re.search(_COMMUNICATION, entry.name) for entry in profile.summary)


def _are_named_ranks(runs: list[Profile]) -> bool:
    return are_rank_numbers([rank_in(run.inputs[0].path) for run in runs]) and all(map(_communicates, runs))


def _key(entry: Entry) -> tuple[object, ...]:
    """Reports cut names at different lengths, so rows are compared by how they begin."""
    return entry.side, entry.name[:24], entry.calls, entry.time_ns, entry.gpu_ns


def _view(profile: Profile) -> int | None:
    if profile.timeline and profile.timeline.host.height:  # it holds all that its summaries do
        return -1
    return next((rank for rank, view in enumerate(_VIEWS) if view in profile.sections), None)


def _agree(one: Profile, other: Profile) -> bool:
    """Views cut and split names differently. Those of one run share their total, or their largest kernel's time."""
    ours, theirs = (
        [entry.time_ns for entry in profile.entries("gpu") if entry.time_ns and not _COPY.search(entry.name[:40])]
        for profile in (one, other)
    )
    return not (ours and theirs) or any(math.isclose(f(ours), f(theirs), rel_tol=0.01) for f in (sum, max))


def _same_run(run: Profile, part: Profile) -> bool:
    if run.tool != part.tool or (run.origin and part.origin and run.origin != part.origin):
        return False
    if run.sections & part.sections and _are_named_ranks([run, part]):
        return False
    if _view(run) is not None and _view(part) is not None and _view(run) != _view(part):
        return run.inputs[0].path == part.inputs[0].path or _agree(run, part)
    if not run.sections & part.sections:
        return True
    if run.stated_host_ns and (run.stated_host_ns, run.stated_gpu_ns) == (part.stated_host_ns, part.stated_gpu_ns):
        return True
    ours, theirs = ({_key(e) for e in profile.entries() if e.time_ns} for profile in (run, part))
    # Rounded times of two runs mostly agree too. But then some row is in both, with another time.
    differ = {key[:2] for key in ours - theirs} & {key[:2] for key in theirs - ours}
    return bool(ours and theirs) and not differ and len(ours & theirs) >= _SHARED_ROWS * min(len(ours), len(theirs))


def _unlisted(profile: Profile) -> int:
    listed = sum(entry.time_ns or 0 for entry in profile.entries("gpu"))
    return (profile.stated_gpu_ns or listed) - listed


def _join(run: Profile, part: Profile) -> Profile:
    inputs = list(dict.fromkeys(run.inputs + part.inputs))
    ours, theirs = _view(run), _view(part)
    if run.timeline or part.timeline:
        better = run if theirs is None or (ours is not None and ours <= theirs) else part
        return replace(better, inputs=inputs)
    entries = run.entries()
    if ours is not None and theirs is not None and ours != theirs:
        if ours < theirs:
            return replace(run, inputs=inputs)
        entries = [entry for entry in entries if entry.side != "gpu" or _COPY.search(entry.name[:40])]
    seen = {_key(entry) for entry in entries}
    entries += [entry for entry in part.entries() if _key(entry) not in seen]
    stated = run.stated_gpu_ns
    if run.tool != "torch" and not run.sections & part.sections and (cut := _unlisted(run) + _unlisted(part)) > 0:
        stated = cut + sum(entry.time_ns or 0 for entry in entries if entry.side == "gpu")
    return replace(
        run,
        summary=entries,
        stated_gpu_ns=stated,
        gpu_name=run.gpu_name or part.gpu_name,
        sections=run.sections | part.sections,
        inputs=inputs,
        warnings=list(dict.fromkeys(run.warnings + part.warnings)),
        notes=list(dict.fromkeys(run.notes + part.notes)),
    )


def _are_ranks(runs: list[Profile]) -> bool:
    if len({run.tool for run in runs}) > 1 or any(run.timeline or run.variants for run in runs):
        return False
    if len({run.origin for run in runs if run.origin}) == len(runs):
        return True
    if _are_named_ranks(runs):
        return True
    # Ranks of one job make the same collective calls. So do a before and an after, which come in two files.
    calls = {
        tuple(sorted((e.name, e.calls or 0) for e in run.entries("gpu") if _COLLECTIVE.search(e.name))) for run in runs
    }
    return len(calls) == 1 and calls != {()} and len({run.inputs[0].path for run in runs}) == 1


def _add(a: int | None, b: int | None) -> int | None:
    return None if a is None and b is None else (a or 0) + (b or 0)


def _with_waiting(entry: Entry, runs: list[Profile]) -> Entry:
    """Ranks that make the same calls move the same bytes. What one takes beyond the quickest, it waits."""
    if entry.side != "gpu" or entry.median_ns or not _TOGETHER.search(entry.name):
        return entry
    own = [each for run in runs for each in run.entries("gpu") if each.name == entry.name]
    if len(own) != len(runs) or len({each.calls for each in own}) > 1:
        return entry
    return entry._replace(wait_ns=(entry.time_ns or 0) - len(own) * min(each.time_ns or 0 for each in own))


def _sum_ranks(runs: list[Profile], alone: bool) -> Profile:
    total: dict[tuple[object, ...], Entry] = {}
    for run in runs:
        repeats: dict[tuple[object, ...], int] = {}
        for entry in run.entries():
            key = (entry.side, entry.name, entry.shapes, entry.time_ns is None)
            repeats[key] = repeats.get(key, 0) + 1
            if (old := total.setdefault((*key, repeats[key]), entry)) is not entry:
                sums = ("calls", "time_ns", "total_ns", "gpu_ns", "gpu_total_ns", "bytes", "flops")
                added = {name: _add(getattr(old, name), getattr(entry, name)) for name in sums}
                least = min(filter(None, (old.min_ns, entry.min_ns)), default=None)
                most = max(filter(None, (old.max_ns, entry.max_ns)), default=None)
                total[(*key, repeats[key])] = old._replace(**added, min_ns=least, max_ns=most)  # type: ignore[arg-type]
    return replace(
        runs[0],
        summary=[_with_waiting(entry, runs) for entry in total.values()],
        ranks=len(runs),
        stated_gpu_ns=sum(run.stated_gpu_ns or 0 for run in runs) or None,
        stated_host_ns=sum(run.stated_host_ns or 0 for run in runs) or None,
        inputs=list(dict.fromkeys(item for run in runs for item in run.inputs)),
        warnings=[
            f"The {len(runs)} tables are ranks of one job. Totals are their sum and a step is their mean"
            + ("; `--run N` picks one." if alone else "."),
            *dict.fromkeys(warning for run in runs for warning in run.warnings),
        ],
    )


class OnlyOneRun(AdvisorError):
    """There was no choice to make."""


def chosen(number: int, available: int) -> int:
    if not 1 <= number <= available:
        error = OnlyOneRun if available == 1 else AdvisorError
        raise error(f"--run {number} was asked for, but the input holds {plural(available, 'run')}")
    return number - 1


def several(available: int, number: int, which: str, picked: bool) -> str:
    text = f"The input holds {available} separate runs. Run {number} is used{which}; `--run N` picks another."
    return text if picked else Ambiguous(text)


def _one_job(traces: list[Profile]) -> list[Profile]:
    """The traces that one file holds, as one timeline if they are the ranks of a job."""
    timelines = [trace.timeline for trace in traces if trace.timeline and trace.timeline.device.height]
    ranks = [trace.rank for trace in traces]
    if set(ranks) == {None} and all(map(_communicates, traces)):
        ranks = list(range(len(traces)))
    if not 1 < len(traces) == len(timelines) == len(set(ranks) - {None}):
        return traces
    timeline = timelines[0].of_ranks({rank or 0: found for rank, found in zip(ranks, timelines, strict=True)})
    warnings = list(dict.fromkeys(warning for trace in traces for warning in trace.warnings))
    notes = [*traces[0].notes, f"read {len(traces)} traces from one file"]
    job = replace(traces[0], summary=timeline.summary(), timeline=timeline, warnings=warnings, notes=notes)
    return [replace(job, rank=None)]


def _joined(parts: list[Profile]) -> list[Profile]:
    runs: list[Profile] = []
    for part in parts:
        if runs and _same_run(runs[-1], part):
            runs[-1] = _join(runs[-1], part)
        else:
            runs.append(part)
    return runs


def _runs(parts: list[Profile]) -> list[Profile]:
    """Each file's own tables are joined first, so that a file is compared with another as a whole."""
    if any(part.tool == "rocprof" for part in parts):
        from advisor.readers.formats import rocprof_trace

        parts = rocprof_trace.join(parts)
    files = (list(found) for _, found in groupby(parts, key=lambda part: part.inputs[0].path))
    return _joined([run for found in files for run in _joined(_one_job(found) if len(found) > 1 else found)])


def _usual(runs: list[Profile], times: list[int]) -> int:
    """The first with GPU data, unless it is next to nothing, or the warm-up of one program's repeats.

    Of a sweep over a server's load, the lightest load that reaches the highest throughput.
    """
    tests = [run.load for run in runs if run.load]
    loads = [(test.offered_rate or math.inf, test.max_concurrency or math.inf) for test in tests]
    if len(tests) == len(runs) and len(set(loads)) > 1:
        enough = AS_FAST * max(test.tokens_per_second for test in tests)
        return min((load, at) for at, load in enumerate(loads) if tests[at].tokens_per_second >= enough)[1]
    first = next((index for index, run in enumerate(runs) if times[index] or run.entries("gpu")), 0)
    if times[first] < _A_SELF_TEST * max(times):
        return times.index(max(times))
    ours, theirs = ({entry.name: entry.calls for entry in run.summary} for run in (runs[0], runs[-1]))
    shared = ours.keys() & theirs.keys()
    repeats = (
        runs[_REPEATS:] and shared and sum(ours[name] == theirs[name] for name in shared) > _SHARED_ROWS * len(shared)
    )
    settled = repeats and times[0] > _COLD * times[-1] and math.isclose(times[-1], times[-2], rel_tol=_SETTLED)
    return len(runs) - 1 if settled else first


def combine(parts: list[Profile], number: int | None) -> Profile:
    runs = _runs(parts)
    jobs = [list(found) for _, found in groupby(runs, key=lambda run: run.span)]
    if jobs[1:] or number is None:
        runs = [
            run for job in jobs for run in ([_sum_ranks(job, not jobs[1:])] if job[1:] and _are_ranks(job) else job)
        ]
    times = [run.stated_gpu_ns or sum(entry.time_ns or 0 for entry in run.entries("gpu")) for run in runs]
    index = chosen(number or _usual(runs, times) + 1, len(runs))
    run = runs[index]
    if len(runs) > 1:
        line = next((f" (from line {entry.line})" for entry in run.entries() if entry.line), "")
        run.warnings.insert(0, several(len(runs), index + 1, line, picked=number is not None))
        named = bool(run.load) or len({each.label for each in runs} - {""}) == len(runs)
        run.runs = tuple(
            RunOutline(each.label * named, each is run, time // n or None, cpu // n or None, each.load, each.tuner())
            for each, time in zip(runs, times, strict=True)
            for n, cpu in [(each.ranks or 1, each.stated_host_ns or 0)]
        )
    elif len(parts) > 1 and not run.ranks:
        run.notes.append(f"joined {len(parts)} tables of one run, counting repeated rows once")
    return run
