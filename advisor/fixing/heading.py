"""The lines above a patch. `git apply` passes over them."""

from advisor.common.words import percent, printable
from advisor.fixing.offer import Change, Offer
from advisor.fixing.search import GAPS
from advisor.patching.source import Left
from advisor.runner.savings import EARNS
from advisor.runner.source import diffs, summary

DISTURBED = 0.5  # starts on a quiet machine differ by up to a third


def _left(left: Left) -> str:
    return f"{left.place}: {left.why}" if left.place else left.why


def _dropped(change: Change) -> str:
    if change.fault:
        return f"{change.title}: {change.fault.rstrip('.')}"
    if not change.harm:
        return f"{change.title}: no gain beyond the noise"
    return f"{change.title}: {percent(change.harm)} slower"


def _titles(changes: list[Change]) -> str:
    return "; ".join(" ".join([each.title, *(f"({word})" for word in each.options)]) for each in changes)


def _share(change: Change) -> str:
    if change.share is None:
        return f"{'':6}  {change.title}, which the CUDA graph needs"
    return f"{percent(change.share):>6}  {change.title}"


def _limit(offer: Offer) -> str:
    facts = [f"waits for data {offer.loading:.0%} of the time"] * (offer.loading > GAPS)
    facts += [f"keeps the GPU {offer.busy:.0%} busy"] if offer.busy else []
    return f"they do little for a step that {' and '.join(facts)}" if facts else "they do not relieve the step's limit"


def _opening(offer: Offer) -> list[str]:
    if offer.figures:
        shares = map(_share, offer.made)
        risks = (f"Unsafe: {_left(risk)}." for each in offer.made for risk in each.risks)
        return [summary.step(offer.figures), *shares, *summary.costs(offer.figures), *risks]
    if offer.dormant:
        return ["What gains needs the program's own switches."]
    if offer.switches:
        return ["No patch: what gains is a switch that the program has."]
    if offer.dropped and not (offer.untried or offer.unconfirmed):
        return [f"No patch: no change both saved {percent(EARNS)} of the step and kept the results."]
    if offer.untried or offer.needless or offer.left or offer.unconfirmed:
        return ["No patch: no change could be made and shown to gain."]
    return ["No patch: each change is in use already, or has nothing to work on here."]


def _disturbance(offer: Offer) -> list[str]:
    if offer.crowded and not offer.figures:
        return [summary.busy(offer.crowded, "That may hide a gain")]
    differed = f"Starts of one source differed by up to {percent(offer.spread)}, which may hide a gain."
    return [f"{differed} Does another job share the GPU or the cores?"] * (offer.spread > DISTURBED)


def lines(offer: Offer) -> list[str]:
    found = [*_opening(offer), *_disturbance(offer)]
    if offer.yet_to_train:
        found.append("The optimizer had not stepped yet, so only the model's calls before training were timed.")
    if offer.switched:
        options = " ".join(word for each in offer.switches for word in each.options)
        found.append(f"With {options} on the command line{' as well' * bool(offer.figures)}:")
        found += [f"  {line}" for line in (summary.step(offer.switched), *summary.costs(offer.switched))]
        found += [f"  In the patch, but only in effect then: {each.title}." for each in offer.dormant]
    if offer.figures or offer.switched:
        found.append(summary.NOT_TIMED)
    elif offer.in_use:
        found.append(f"In use already: {'; '.join(offer.in_use)}.")
    found += [f"Seemed to gain, but not when timed again: {_titles(offer.unconfirmed)}."] * bool(offer.unconfirmed)
    found += [f"Dropped: {_dropped(each)}." for each in offer.dropped]
    if offer.needless:
        found.append(f"Not tried, as {_limit(offer)}: {_titles(offer.needless)}.")
    for why in dict.fromkeys(left.why for _, left in offer.left):
        same = {(title, left.place): None for title, left in offer.left if left.why == why}
        places = ", ".join(dict.fromkeys(place for _, place in same if place))
        found.append(f"Left: {_left(Left(why, places))} ({'; '.join(dict.fromkeys(title for title, _ in same))}).")
    if offer.untried:
        found.append(f"The budget ran out before these were decided (see --budget): {_titles(offer.untried)}.")
    if offer.unproven:
        found.append(f"The budget ran out before the patch was timed without these: {_titles(offer.unproven)}.")
    return list(map(printable, found))


def patch(offer: Offer) -> bytes:
    """Empty where nothing is offered."""
    head = "".join(f"# {line}\n" for line in lines(offer)).encode("utf-8", "replace")
    return head + diffs.make(offer.before, offer.after) if offer.after else b""
