"""The ledger as results: the findings, the plan and each action, with their words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any, get_args

from advisor.common.words import code, fenced, percent
from advisor.describing import script
from advisor.describing.breakdown import category
from advisor.describing.evidence import evidence
from advisor.describing.per_step import host_costs
from advisor.engine.evaluate import Binding
from advisor.engine.match import Verdict
from advisor.engine.schema import Action, Remedy, Rule
from advisor.engine.schema import Place as InScript
from advisor.model.step import StepModel
from advisor.model.work import FUSABLE, ON_GPU, Work
from advisor.planning.findings import Found
from advisor.planning.ledger import Ledger
from advisor.planning.planner import Move
from advisor.planning.proposal import Doubt, Place, Proposal
from advisor.planning.scenario import Candidate, Scenario
from advisor.planning.uncertainty import confidence
from advisor.results.advice import MINOR, Considered, Finding, PlanStep, RuledOut
from advisor.results.trials import Tried

_MOST, _TOLD = 0.5, 2
_OPTIONAL = re.compile(r"(?s)\{%-? if (?:(?!\{%-? if ).)*?endif -?%\}")
_TIME_OF = re.compile(r"(\w+)(?: \| gpu_time|\.(?:time|host|stated|recorded) \| time)")
_CHAINS = "elementwise chains"
_COMPILED_AWAY = {"layout": "layout conversions", "norm": "unfused norms"} | dict.fromkeys(FUSABLE, _CHAINS)
_SCRIPTED = "pytorch"  # the framework that snippets are written for
_DOUBTS: dict[Doubt, str] = {
    "relative-failed": "The trial of a similar change failed, and its cause may stop this one too.",
    "model-missed": "The simulation missed what the changes before this one measured, so it may miss this too.",
}
_FIXED_GROUNDS = {
    "running": "The running program has it on.",
    "unseen": "The profile does not show most of the GPU's work.",
    "late": "It has work only once the changes before it in the plan are made.",
}


def line(binding: Binding, key: str, text: str | None) -> str:
    return " ".join(binding.say(key, text).split())


def _snippets(remedy: Remedy, binding: Binding, framework: str) -> list[tuple[int, str]]:
    """Its lines of code, each with its place in a script."""
    found = ((item.place, binding.say("snippet.code", item.code)) for item in remedy.snippet if framework == _SCRIPTED)
    return [(get_args(InScript).index(place), text) for place, text in found if text]


def fix_of(remedy: Remedy, binding: Binding, framework: str) -> dict[str, str]:
    """The fields `fix`, which ends with the code, and `code`."""
    lines = "\n".join(text for _, text in sorted(_snippets(remedy, binding, framework), key=lambda pair: pair[0]))
    prose = binding.say("fix", remedy.fix_for(framework))
    return {"fix": f"{prose}\n\n{fenced(lines, 'python')}".strip() if lines else prose, "code": lines}


def snippet_of(places: Iterable[Place]) -> str:
    """Their code, in the order in which a script needs it."""
    moves = (place.move for place in places)
    return script.joined(
        found
        for before, candidate in moves
        for found in _snippets(candidate.remedy, candidate.binding, before.model.tooling.framework)
    )


def _diagnosis(found: Verdict[Rule] | Verdict[Action]) -> str:
    return line(found.binding, "diagnosis", found.logic.diagnosis) or code(found.logic.id)


def _cured(move: Move) -> list[Verdict[Rule]]:
    """The faults that a change cures, also through what it includes or rests on."""
    candidate, scenario = move.candidate, move.before
    covered = [
        found for name in candidate.covers if (each := scenario.candidates.get(name)) for found in each.diagnoses
    ]
    rests_on = candidate.shared.rests_on if candidate.shared else ()
    beneath = [found for found in scenario.diagnoses if found.outcome == "fired" and found.logic.id in rests_on]
    cured = {found.logic.id: found for found in (*candidate.diagnoses, *beneath, *covered)}
    return list(cured.values())


def _faults(move: Move, gpu_saved: dict[str, int]) -> list[str]:
    """A change that includes others is named after them where its saving is theirs, on the GPU."""
    candidate, shared = move.candidate, move.candidate.shared
    names = [_diagnosis(found) for found in _cured(move)]
    own = [_diagnosis(candidate.verdict)] if shared and shared.diagnosis and not names else []
    on_gpu = sum(gpu_saved.values()) >= _MOST * move.gain
    if shared and shared.rests_on and shared.includes and on_gpu:
        parts = (move.before.candidate(name) for name in shared.includes[:1])
        names[:0] = [_diagnosis(next(iter(part.diagnoses), part.verdict)) for part in parts if part]
    if on_gpu and "compile" in (candidate.id, *candidate.covers):
        saved = Counter[str]()
        for name in sorted(gpu_saved.keys() & _COMPILED_AWAY.keys()):
            saved[_COMPILED_AWAY[name]] += gpu_saved[name]
        if (kinds := [kind for kind, _ in (+saved).most_common(_TOLD)]) and kinds[0] != _CHAINS:
            names.insert(0, " and ".join(kinds).capitalize())
    return list(dict.fromkeys(names or own))


def _summary(diagnoses: Sequence[Verdict[Rule]]) -> str:
    return " ".join(found.binding.say("evidence", found.logic.evidence) for found in diagnoses)


def _common(candidate: Candidate, diagnoses: Sequence[Verdict[Rule]], model: StepModel) -> dict[str, Any]:
    remedy, binding = candidate.remedy, candidate.binding if candidate.shared else diagnoses[0].binding
    own = [candidate.verdict] if candidate.shared else []
    return {
        "checked": remedy.checked,
        "effort": remedy.effort,
        "risk": remedy.risk,
        "summary": _summary(diagnoses),
        "assumptions": list(dict.fromkeys(text for found in (*diagnoses, *own) for text in found.assumptions())),
        "caveat": binding.say("caveat", remedy.caveat),
        "verify": binding.say("verify", remedy.verify),
        **fix_of(remedy, binding, model.tooling.framework),
    }


def finding(found: Found, model: StepModel) -> Finding:
    diagnosis = found.diagnosis
    return Finding(
        rule=diagnosis.logic.id,
        action=found.candidate.id,
        title=line(diagnosis.binding, "title", diagnosis.logic.title),
        diagnoses=[_diagnosis(diagnosis)],
        saving=found.saving,
        confidence=confidence(found.saving, model, found.candidate, [diagnosis]),
        evidence=evidence(found.edits(), [diagnosis], model, by_operator=False),
        reasons=list(dict.fromkeys(reason for part in found.parts for reason in part.reasons(found.rows))),
        alone=diagnosis.logic.alone,
        explains=list(found.passed),
        **_common(found.candidate, [diagnosis], model),
    )


def _gpu_saved(move: Move) -> dict[str, int]:
    """An edit keeps each row's position, and adds its own at the end."""
    saved: dict[str, float] = defaultdict(float)
    for old, new in zip_longest(move.before.model.work, move.before.after(move.candidate).model.work):
        if (old or new).kind in ON_GPU:
            saved[category(old or new)] += (old.unhidden if old else 0) - new.unhidden
    return {name: round(time) for name, time in sorted(saved.items(), key=lambda pair: -pair[1]) if round(time)}


def _host_saved(move: Move) -> dict[str, int]:
    before, after = host_costs(move.before.model), host_costs(move.after.model)
    saved = ((name, round(time - after.get(name, 0))) for name, time in before.items())
    return dict(sorted((pair for pair in saved if pair[1]), key=lambda pair: -pair[1]))


def _always_timed(template: str) -> list[str]:
    """The matches whose time it prints outside any `if`."""
    outside = _OPTIONAL.sub("", template)
    return _TIME_OF.findall(template) if outside == template else _always_timed(outside)


def _timed_rows(move: Move, told: Sequence[Verdict[Rule]]) -> set[int]:
    """Those whose time the rules' evidence gives, or else the action's first reason."""
    edits = ((part.binding, edit) for part in move.candidate.parts for edit in part.edits)
    reasons = [(binding, edit.why or "") for binding, edit in edits if edit.why and binding.rows[edit.on]]
    texts = [(found.binding, found.logic.evidence or "") for found in told] or reasons[:1]
    return {row for binding, text in texts for name in _always_timed(text) for row in binding.rows.get(name, ())}


def _is_evidenced(move: Move, rows: set[int]) -> bool:
    """Whether the rows take as long as the saving, and lose most of it. Of kernels, evidence gives the GPU's time."""

    def time(work: Sequence[Work]) -> float:
        on_host = 0 if any(work[row].kind == "kernel" for row in rows) else sum(work[row].host for row in rows)
        return max(on_host, sum(work[row].unhidden for row in rows))

    before = time(move.before.model.work)
    return before >= move.gain and before - time(move.after.model.work) >= _MOST * move.gain


def step(place: Place, step_ns: float | None) -> PlanStep:
    before, candidate = place.move
    gpu_saved = _gpu_saved(place.move) if before.model.has_times else {}
    said = _common(candidate, candidate.diagnoses, before.model)
    told = candidate.diagnoses if said["summary"] else _cured(place.move)[:_TOLD]
    said["summary"] = _summary(told)
    said["reasons"] = list(dict.fromkeys(reason for part in candidate.parts for reason in part.reasons()))
    said["assumptions"] += [_DOUBTS[place.doubt]] if place.doubt else []
    if place.timed:  # nothing was estimated, or is left to check
        said |= {"reasons": [], "assumptions": [], "verify": ""}
    return PlanStep(
        action=candidate.id,
        title=candidate.title,
        rules=list(dict.fromkeys(found.logic.id for found in candidate.diagnoses)),
        covers=candidate.covers,
        diagnoses=_faults(place.move, gpu_saved),
        saving=place.saving,
        left=round(place.left, 4),
        step_ns=round(step_ns * place.left) if step_ns and place.saving else None,
        confidence=place.confidence,
        timed=place.timed,
        gpu_saved={} if place.timed else gpu_saved,
        host_saved={} if place.timed else _host_saved(place.move),
        evidenced=_is_evidenced(place.move, _timed_rows(place.move, told)),
        evidence=evidence(candidate.edits(), candidate.diagnoses, before.model, by_operator=True),
        **said,
    )


def _by_estimate(proposal: Proposal, move: Move) -> str:
    if (saving := proposal.estimate) is None:
        return "This profile cannot put a figure on it."
    host, gpu = (-time / move.before.timing.step for time in move.relief)
    if proposal.verdict == "advised":
        return "It shortens the CPU's work." if host < gpu else "It shortens the GPU's work."
    if proposal.verdict == "no-gain":
        if min(host, gpu) > -MINOR:
            return "It has little to work on."
        if move.before.model.is_starved or (move.before.model.tooling.loader_pace or 0) >= move.before.timing.step:
            return "The data loader sets the pace."
        return "The GPU is the limit, not the CPU." if host < gpu else "The CPU is the limit, not the GPU."
    if proposal.verdict == "harmful":
        side, longer = "CPU" if host > gpu else "GPU", percent(-saving.expected)
        return f"It adds work for the {side}, which is the limit here: the step gets about {longer} longer."
    return "Its costs may outweigh its gains here."


def _by_trial(proposal: Proposal, tried: Tried) -> str:
    if not (measured := tried.measured):
        whose = "Its trial" if proposal.ground == "trial" else "The trial of a part of it"
        return f"{whose} failed: {code(tried.error)}."
    if proposal.ground == "relative":
        return f"{code(tried.actions[0])} does much the same, and its trial saved {percent(measured.expected)}."
    if tried.verdict == "no-gain":
        return f"In its trial, any gain was under {percent(max(MINOR, measured.high))}."
    change = "shorter" if tried.verdict == "advised" else "longer"
    return f"In its trial the step was {percent(abs(measured.expected))} {change}."


def _because(proposal: Proposal, scenario: Scenario) -> str:
    candidate, saving = proposal.candidate, proposal.estimate
    if proposal.ground in _FIXED_GROUNDS:
        return _FIXED_GROUNDS[proposal.ground]
    if proposal.trial and proposal.is_tested:
        return _by_trial(proposal, proposal.trial)
    if proposal.ground == "memory" or not candidate:
        cost = saving and proposal.verdict == "harmful" and percent(-saving.expected)
        return "It is for memory, not for time." + (f" The step gets about {cost} longer." if cost else "")
    if proposal.ground == "guard" and candidate.obstacle:
        return candidate.obstacle.because()
    drowned = "Its trial could not be measured, as the timings were too noisy. " if proposal.trial else ""
    return drowned + _by_estimate(proposal, Move(scenario, candidate))


def considered(proposal: Proposal, ledger: Ledger, scenario: Scenario) -> Considered:
    candidate, option = proposal.candidate, proposal.option
    return Considered(
        id=proposal.id,
        title=candidate.title if candidate else option.title if option else proposal.id,
        usual=bool(proposal.ground != "memory" and candidate and candidate.shared and candidate.shared.usual),
        verdict=proposal.verdict,
        because=_because(proposal, scenario),
        saving=proposal.estimate,
        measured=proposal.measured,
        bytes=option.bytes if option else None,
        covered_by=ledger.covered_by(proposal),
    )


def _reason(diagnosis: Verdict[Rule]) -> str:
    ruled_out = diagnosis.outcome == "ruled out"
    return diagnosis.because() if ruled_out else diagnosis.binding.say("harmless", diagnosis.logic.harmless)


def ruled_out(cleared: Iterable[Verdict[Rule]]) -> list[RuledOut]:
    reasons = {diagnosis.logic.id: _reason(diagnosis) for diagnosis in cleared}
    return [RuledOut(rule=rule, reason=reason) for rule, reason in reasons.items() if reason]
