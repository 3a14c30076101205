"""What rules may say of a compiled program. A rule has no loops, so it gets the worst fault of each sort, in words."""

from advisor.common.words import Markdown, code, plural
from advisor.model.compiler import Compiled, Fault, function_name


def _where(fault: Fault) -> str:
    at = f"at {code(fault.place.brief)}" if fault.place else ""
    if not fault.caller:
        return at or "at a line that `TORCH_LOGS=graph_breaks` would name"
    return f"{at}, under {code(fault.caller.brief)}" if at else f"inside {function_name(fault.caller)}"


def _break(fault: Fault) -> Markdown:
    eager = f"the enclosing {code(fault.eager)}" if fault.eager else "a whole function"
    skipped = f" It is reached from a loop or the like, where the compiler cannot resume, so {eager} runs eagerly."
    return Markdown(f"{_where(fault)}: {fault.reason}.{skipped if fault.eager is not None else ''}")


def _recompilation(fault: Fault) -> Markdown:
    name, cause = function_name(fault.place), fault.kind != "unknown"
    subject = f"{name} at {code(fault.place.brief)}" if fault.place else name
    again = f"was compiled again {plural(fault.count, 'time')}" if fault.count else "was compiled again and again"
    then = "the program stopped with an error" if fault.fatal else "from then on runs eagerly wherever no version fits"
    limit = f" It reached the recompile limit, and {then}."
    text = f"{subject} {again}{f', because {fault.reason}' if cause else ''}.{limit if fault.hit_limit else ''}"
    return Markdown(text[0].upper() + text[1:])


def _skip(fault: Fault) -> Markdown:
    at = f", at {code(fault.place.brief)}" if fault.place else ""
    return Markdown(f"The compiler skips CUDA graphs, because {fault.reason}{at}.")


def facts(found: Compiled) -> dict[str, object]:
    again = [fault for fault in found.recompilations if fault.hit_limit or not (fault.settles or fault.kind == "break")]
    values: dict[str, object] = {
        "traced": found.traced,
        "entries": found.entries,
        "breaks": len(found.breaks),
        "unsettled": len(again),
        "hit_limit": any(fault.hit_limit for fault in again),
        "by_size": bool(again) and again[0].kind in ("size", "stride", "unknown"),
        "has_guard": any(fault.detail for fault in found.recompilations),
        "skips": len(found.skipped_graphs),
        "recompiled": Markdown(function_name(again[0].place if again else None)),
    }
    for faults, said, fix, say in (
        (found.breaks, "first_break", "break_fix", _break),
        (again or found.recompilations, "recompilation", "guard_fix", _recompilation),
        (found.skipped_graphs, "first_skip", "skip_fix", _skip),
    ):
        values |= {said: say(faults[0]), fix: Markdown(faults[0].fix)} if faults else {said: None, fix: None}
    return values
