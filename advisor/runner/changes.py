"""Switches the actions' trials on and off. They are found by name, so one that does not exist is an error."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from advisor import actions
from advisor.actions.switch import Layer, Program, Seen, Switch
from advisor.runner.manifest import ACTIONS, Record, actions_of, variant_of
from advisor.runner.savings import LEAST_GAIN

LONGEST_REASON = 300


class NotFinite(Exception):
    """A trial has spoilt the weights."""


def reason(error: BaseException) -> str:
    """Its first line, and those that a colon announces. The rest is PyTorch's advice on debugging."""
    text = " ".join(re.split(r"(?<!:)\n", str(error).strip())[0].split())
    named = text if isinstance(error, NotFinite) else f"{type(error).__name__}: {text}".rstrip(": ")
    return named if len(named) <= LONGEST_REASON else named[: LONGEST_REASON - 1] + "…"


def kind_of(action: str) -> type[Switch]:
    kind: type[Switch] = actions.load(action, "trial").Trial
    return kind


def compiles(action: str) -> bool:
    return kind_of(action).layer == Layer.COMPILER


def together(chosen: Iterable[str]) -> str:
    """The variant of these actions, less those that another of them makes needless."""
    kinds = {action: kind_of(action) for action in chosen}
    return variant_of(kinds.keys() - {other for kind in kinds.values() for other in (*kind.replaces, *kind.includes)})


def apply_from_the_start(run: Record, variant: str) -> None:
    for action in set(actions_of(variant)) & set(run.apart):
        kind_of(action).at_start(run.settings.get(action, {}))


class Changes:
    """Each switch keeps what it has compiled or captured, for when it is next on."""

    def __init__(self, program: Program, run: Record) -> None:
        self._run = run
        self._switches = {action: kind_of(action)(program, run.settings.get(action, {})) for action in ACTIONS}

    @contextmanager
    def watching(self, asked: list[str]) -> Iterator[None]:
        with ExitStack() as stack:
            for action in asked:
                stack.enter_context(self._switches[action].watching())
            yield

    def survey(self, seen: Seen, restarts: bool) -> None:
        """Notes in the run what is in use, and what to try."""
        run, switches = self._run, self._switches
        states = {action: state for action, switch in switches.items() if (state := switch.state(seen)).relevant}
        run.in_use = [action for action, state in states.items() if state.in_use]
        run.applicable = [action for action, state in states.items() if not state.in_use]
        run.includes = {action: list(switch.includes) for action, switch in switches.items() if switch.includes}
        run.apart = [action for action in states if switches[action].needs_a_start()]
        asked = [action for action in states if action in run.asked and (restarts or action not in run.apart)]
        run.feeding = [action for action in asked if switches[action].feeds]
        idle = run.feeding if seen.loading < LEAST_GAIN and run.asked == list(ACTIONS) else []
        run.wanted = [action for action in asked if action in run.applicable and action not in idle]
        for action in dict.fromkeys([*run.wanted, *run.feeding]):
            run.doing = f"preparing {action}"
            try:
                if settings := switches[action].choose(seen):
                    run.settings[action] = settings
            except Exception as error:
                run.trial(action).blocked = reason(error)
            if why := self.refusal(action):
                run.trial(action).blocked = why

    def _of(self, variant: str) -> dict[str, Switch]:
        return {action: self._switches[action] for action in actions_of(variant)}

    def refusal(self, variant: str) -> str | None:
        on = self._of(variant)
        return next(filter(None, (switch.refuses(on, self._run.in_use) for switch in on.values())), None)

    def in_model(self, variant: str) -> str:
        """The part of it that can move a model's outputs, and can be switched off to see how far."""
        return variant_of(a for a, switch in self._of(variant).items() if switch.in_model and a not in self._run.apart)

    def step_begins(self, variant: str) -> None:
        for action in actions_of(variant):
            self._switches[action].step_begins()

    @contextmanager
    def applied(self, variant: str) -> Iterator[None]:
        on = self._of(variant)
        with ExitStack() as stack:
            for action in sorted(on.keys() - self._run.apart, key=lambda action: (on[action].layer, action)):
                stack.enter_context(on[action].on(on))
            yield
