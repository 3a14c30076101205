"""A compiler's log to faults: one for each place, however many frames, ranks and files repeat it."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from advisor.derive.compiled import kinds
from advisor.model.compiler import RESUMED, CompilerLog, FailedGuard, Fault, LoggedBreak

SETTLED = 2  # recompilations for one reason: to a dynamic size, and once more for a size outside its range


def _eager(found: list[LoggedBreak]) -> str | None:
    """The innermost function that was skipped. Decorators' wrappers around it are too, but do no work."""
    names = [each.skipped.function for each in found if each.skipped and "wrapper" not in each.skipped.function]
    return RESUMED.sub(r"\1", names[-1]) if names else "" if any(each.skips for each in found) else None


def break_key(found: LoggedBreak) -> str:
    return found.place.site if found.place else found.reason


def _break(key: str, group: list[LoggedBreak]) -> Fault:
    """In `Module.__call__` or `contextlib`, the line to change is the one that called it."""
    said, fullest = max((each.reason for each in group), key=bool), max(group, key=lambda each: len(each.stack))
    stack = [place for place in (*fullest.stack, fullest.place) if place][::-1]
    inner = next((place for place in stack if not place.in_python), fullest.place)
    if (fault := kinds.fault("break", key, said, inner)).kind == "intended":
        return fault
    place = next((place for place in stack if not (place.in_python or place.in_torch)), inner)
    caller = next((each for each in stack if not each.installed), None) if place and place.installed else None
    return kinds.fault("break", key, said, place, caller=caller, detail=said.partition("\n")[0], eager=_eager(group))


def breaks(log: CompilerLog) -> list[Fault]:
    """In the order of the log, with PyTorch's intended ones."""
    groups: dict[str, list[LoggedBreak]] = defaultdict(list)
    for found in log.breaks:
        groups[break_key(found)].append(found)
    faults = [_break(key, group) for key, group in groups.items()]
    placed = {fault.kind for fault in faults if fault.place}
    return [fault for fault in faults if fault.place or fault.kind not in placed]  # a warning repeats a logged break


def function_key(found: FailedGuard) -> str:
    return f"{found.function.site} in {found.function.function}" if found.function else f"frame {found.frame}"


def _recompilation(key: str, failed: list[FailedGuard], limits: list[FailedGuard]) -> Fault:
    """By the reason that it most often had."""
    place = (failed or limits)[0].function
    guards = [each.guard for each in failed if each.guard] or [each.guard for each in limits] or [""]
    faults = [kinds.fault("guard", key, guard) for guard in guards]
    reason, often = Counter(fault.reason for fault in faults).most_common(1)[0]
    guard = next(guard for guard, fault in zip(guards, faults, strict=True) if fault.reason == reason)
    few = kinds.is_bounded(faults[guards.index(guard)])
    settles = not limits and (few or (often if guard else len(failed)) <= SETTLED)
    ending = {"settles": settles, "hit_limit": bool(limits), "fatal": any(each.fatal for each in limits)}
    return kinds.fault("guard", key, guard, place, detail=guard, count=len(failed), **ending)


def recompilations(log: CompilerLog) -> Iterator[Fault]:
    failed: dict[str, dict[object, FailedGuard]] = defaultdict(dict)
    limits: dict[str, list[FailedGuard]] = defaultdict(list)
    for position, found in enumerate(log.guards):
        failed[function_key(found)].setdefault((found.frame, found.number) if found.number else position, found)
    for found in log.limits:
        limits[function_key(found)].append(found)
    for key in dict.fromkeys([*limits, *failed]):
        yield _recompilation(key, list(failed[key].values()), limits[key])


def skipped_graphs(log: CompilerLog) -> list[Fault]:
    faults = (kinds.fault("skipped_graph", said, said, place, detail=said) for said, place in log.skipped_graphs)
    return list({(fault.reason, fault.place): fault for fault in faults}.values())
