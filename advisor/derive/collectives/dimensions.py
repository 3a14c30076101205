"""Which dimension of parallelism each collective serves, and over how many ranks."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import cast, get_args

from advisor.derive.collectives import vocabulary
from advisor.derive.collectives.calls import Call
from advisor.model.parallel import Dimension, ProcessGroup, Split
from advisor.model.profile import Profile

_SCALARS = 1024  # bytes; a loss, a norm or a count of tokens is no sign of any parallelism
_LAYERS = 2  # a call that recurs after this many different matmuls of a step belongs to the layers
_STAGE = 5  # matmuls at least from one send to the next; attention that is split over ranks sends more often
_SHARDS = ("allgather", "reducescatter")
_OVERLAID = ("expert", "embedding")  # these reuse the ranks of the other dimensions
_LARGEST_NODE = 8  # GPUs, but for a rack that is one NVLink domain
_RACKS = ("GB200", "GB300")


def _carries_data(call: Call) -> bool:
    return call.bytes is None or call.bytes > _SCALARS


class _Traffic:
    """What the calls of one process group do together."""

    def __init__(self, calls: Sequence[Call], steps: float, training: bool, holds: str | None) -> None:
        self.calls, self.steps, self.training, self.holds = calls, steps, training, holds
        self.splits_layers = self._in_layers("forward", "allreduce", "reducescatter")
        self.splits_sequence = self._in_layers("forward", "reducescatter")
        self.scatters = any(call.kind == "reducescatter" and call.stage != "forward" for call in calls)
        # Column-wise layers alone gather their outputs, and sum their inputs' gradients.
        self.splits_layers |= self._in_layers("forward", "allgather") and self._in_layers("backward", "allreduce")
        sends = sorted({call.layer for call in calls if call.kind == "sendrecv" and call.layer is not None})
        self.sends_rarely = not sends[1:] or (sends[-1] - sends[0]) / (len(sends) - 1) >= _STAGE

    def _in_layers(self, stage: str, *kinds: str) -> bool:
        found = [call for call in self.calls if call.stage == stage and call.kind in kinds]
        layers = len({call.layer for call in found}) if all(c.layer is not None for c in found) else math.inf
        return min(layers, sum(call.count for call in found)) >= _LAYERS * self.steps

    def _of_a_reduction(self, call: Call) -> str | None:
        if self.splits_layers and (call.stage != "gradient" or self.splits_sequence or not self.training):
            return "tensor"
        return "data" if self.training and call.stage != "forward" else None

    def _of_shards(self, call: Call) -> str | None:
        if self.splits_layers and (self.splits_sequence or not self.scatters) and call.stage != "gradient":
            return "tensor"
        # ZeRO 1 may all-reduce the gradients, and gather the weights after the optimizer.
        return "sharded" if self.training and (self.scatters or call.stage == "gradient") else None

    def dimension(self, call: Call) -> str | None:
        if call.kind == "alltoall":
            return self.holds
        if call.kind == "sendrecv":  # without its caller, an all-to-all looks the same
            return self.holds if self.holds and not call.told else "pipeline" if self.sends_rarely else None
        if not _carries_data(call):
            return None
        if call.kind == "allreduce":
            return self._of_a_reduction(call)
        return self._of_shards(call) if call.kind in _SHARDS else None


def _by_group(call: Call, group: ProcessGroup) -> str | None:
    found = vocabulary.first("group", group.description.lower()) if _carries_data(call) else None
    return "sharded" if found == "data" and call.kind in _SHARDS else found


def _assign(calls: Sequence[Call], profile: Profile, steps: float, training: bool, holds: str | None) -> None:
    groups: dict[str | None, list[Call]] = defaultdict(list)
    for call in calls:
        if not call.dimension and (found := _by_group(call, profile.groups.get(call.group or "", ProcessGroup()))):
            call.dimension, call.named = found, True
        groups[call.group].append(call)
    for members in groups.values():
        telling = [call for call in members if call.dimension in (None, "tensor") and _carries_data(call)]
        traffic = _Traffic(telling, steps, training, holds)
        for call in members:
            call.dimension = call.dimension or traffic.dimension(call)
        usual = {(call.kind, call.stage): call.dimension for call in members if _carries_data(call)}
        for call in members:  # a small tensor goes the way of the large ones beside it
            found = call.dimension or usual.get((call.kind, call.stage))
            call.dimension = None if found == "other" else found
            if call.kind == "sendrecv" and not call.told and found in _OVERLAID:
                call.kind = "alltoall"
    if any(call.dimension == "tensor" for call in calls):  # the logits may be gathered through another library
        for call in calls:
            if call.kind == "allgather" and call.stage == "forward" and not training and _carries_data(call):
                call.dimension = call.dimension or "tensor"


def _recorded_size(dimension: str, calls: Sequence[Call]) -> int | None:
    """Some dimensions also use smaller groups, as the first and last stage do for tied embeddings."""
    telling = "sendrecv" if dimension == "pipeline" else "alltoall" if dimension in _OVERLAID else None
    sized = (call for call in [call for call in calls if call.kind == telling] or calls if call.size)
    return max(sized, key=lambda call: call.bytes or 0, default=Call("")).size


def _degrees(by_dimension: dict[str, list[Call]], profile: Profile, world: int | None) -> dict[str, int | None]:
    """A group's size as recorded, else what the other dimensions leave of the world."""
    found = {name: _recorded_size(name, calls) for name, calls in by_dimension.items()}
    if not world or (profile.ranks and profile.origin):  # a server's workers may be those of several replicas
        return found
    factors = [name for name in found if name not in _OVERLAID]
    if "data" in found and all(call.stage == "gradient" for call in by_dimension.get("sharded", ())):
        factors = [name for name in factors if name != "sharded"]  # an optimizer's shards lie among the replicas
    if len(factors) > 1 and found.get("pipeline") == world:  # a send may use the default group
        found["pipeline"] = None
    sizes = {group.size for group in profile.groups.values() if (group.size or 1) > 1}
    known = math.prod(found[name] or 1 for name in factors)
    rest = None if world % known or world == known else world // known
    if len(unknown := [name for name in factors if not found[name]]) == 1:
        found[unknown[0]] = rest if (known > 1 and rest in sizes) or len(sizes) <= 1 else None
    if len(sizes) <= 1 and "pipeline" not in found:
        found |= {name: found[name] or world for name in _OVERLAID if name in found}
    return found


def _across_nodes(call: Call, profile: Profile, world: int | None) -> bool | None:
    """A trace lists the GPUs that its process sees. A launcher may show it only its own."""
    if any(rack in (profile.gpu_name or "") for rack in _RACKS):
        return None
    seen = profile.visible_gpus if (profile.visible_gpus or 0) > 1 else None
    group, node = profile.groups.get(call.group or "", ProcessGroup()), seen or _LARGEST_NODE
    if group.first is not None and group.last is not None:
        apart = group.first // node != group.last // node
    elif (call.size or 0) > node or (world and world <= node):
        apart = (call.size or 0) > node
    else:
        return None
    return apart if apart or seen else None


def resolve(
    calls: Sequence[Call], profile: Profile, world: int | None, steps: float, training: bool, holds: str | None
) -> list[Split]:
    """Fills in each call's dimension, size and place. `holds` says what an all-to-all would be for."""
    _assign(calls, profile, steps, training, holds)
    by_dimension: dict[str, list[Call]] = defaultdict(list)
    for call in calls:
        call.size = call.size or profile.groups.get(call.group or "", ProcessGroup()).size
        if call.dimension:
            by_dimension[call.dimension].append(call)
    degrees = _degrees(by_dimension, profile, world)
    for call in calls:
        if not call.size or (call.kind, call.dimension) == ("sendrecv", "pipeline"):
            call.size = degrees.get(call.dimension or "")
        if call.one_shard and call.bytes:
            call.bytes = call.size and call.bytes * call.size
        call.across_nodes = _across_nodes(call, profile, world)
    return [
        Split(
            cast(Dimension, name),
            degrees[name],
            max(own, key=lambda call: call.bytes or 0).across_nodes,
            any(call.named for call in own),
        )
        for name in get_args(Dimension)
        if (own := by_dimension.get(name))
    ]
