"""GPU work that happens once, where a summary recorded the whole process."""

from advisor.common.doubts import Ambiguous
from advisor.common.words import duration
from advisor.derive.notes import Notes
from advisor.derive.recurrence import Loop, large_calls, outlier
from advisor.model.profile import Entry, is_flush
from advisor.model.run import Inventory
from advisor.model.work import Work, gpu_time, is_training, launches

_TENSOR_COPY_NS = 5e6
_NOTICED = 0.03  # of GPU time
_FEW, _IN_ONE_CALL = 8, 2
_TURNS_A_COPY, _TURNS_A_LARGE_CALL = 4, 50  # the large calls are only known to be at least so many
_LOAD_NS, _MOST_WEIGHTS = 2e7, 4e11  # more bytes than this are sent again and again


def _loading(upload: Entry, loop: Loop, rows: list[Work]) -> float:
    """The time of the uploads that are too few to be the loop's. Among many small ones, the usual calls stay."""
    calls, time, large = upload.calls or 0, upload.time_ns or 0, large_calls(upload)
    kinds, turns = {row.category for row in rows}, loop.turns or 0
    if is_training(rows) or "conv" in kinds:  # layers make the turns, and a few large uploads may be the batches
        once = calls > _FEW and bool(outlier(upload)) and (large or calls) < _IN_ONE_CALL
    elif large and "gemm" in kinds and kinds & {"attention", "softmax"}:  # a language model's inputs are a few bytes
        once = time > _LOAD_NS and (upload.bytes or 0) <= _MOST_WEIGHTS
    else:
        once = (0 < calls <= _FEW and calls * _TURNS_A_COPY < turns) or (large or turns) * _TURNS_A_LARGE_CALL < turns
    return max(0, time - (upload.median_ns or 0) * calls * (calls > _FEW)) if once else 0


def _without_loading(rows: list[Work], whole: Inventory, loop: Loop, notes: Notes) -> list[Work]:
    """Weights, an index or a mesh go to the GPU once."""
    upload = max((row for row in rows if row.direction == "HtoD"), key=lambda row: row.time, default=None)
    if not upload or "unified" in upload.traits or upload.time < _NOTICED * gpu_time(rows):
        return rows
    entry = next((entry for entry in whole.entries if entry.name == upload.name), None)
    if not (once := min(upload.time, _loading(entry, loop, rows)) if entry else 0):
        return rows
    notes.warn(f"{duration(once)} of uploads seem to load weights or data once, and are left out of GPU time.")
    left = [upload.but(time=upload.time - once, bytes=None)] * (once < upload.time)
    return [each for row in rows for each in (left if row is upload else [row])]


def _without_first_collectives(rows: list[Work], whole: Inventory, notes: Notes) -> list[Work]:
    """The first call waits while the other ranks start, which says nothing of a late rank in the loop."""
    longest = {entry.name: outlier(entry) for entry in whole.entries}
    first = [min(row.wait, longest.get(row.name, 0)) if row.collective else 0 for row in rows]
    if sum(first) < _NOTICED * gpu_time(rows) or not any(first):
        return rows
    notes.warn(f"{duration(sum(first))} lie in single calls of collectives, likely the first, and are left out.")
    return [row.but(wait=row.wait - time) for row, time in zip(rows, first, strict=True)]


def _without_autotuning(rows: list[Work], notes: Notes) -> list[Work]:
    flushes = [row for row in rows if is_flush(row.name, row.time, row.calls)]
    # Short of memory, Inductor parks the inputs that a trial overwrites on the host, and brings them back each time.
    copies = [row for row in rows if row.direction in ("HtoD", "DtoH") and (row.mean or 0) > _TENSOR_COPY_NS]
    parked = copies if len({row.direction for row in copies}) > 1 else []
    notes.warn(
        f"The profile seems to hold Triton's autotuning: {launches(flushes):,.0f} fills of the kind that clear the "
        f"cache before a trial{', and large copies to the host and back' * bool(parked)}. Their "
        f"{duration(gpu_time(flushes + parked))} are set aside, but the trials still inflate the Triton kernels. "
        "Start the recording after warm-up."
    )
    return [row for row in rows if row not in flushes + parked]


def set_aside(rows: list[Work], whole: Inventory, loop: Loop, notes: Notes) -> list[Work]:
    if not loop.marked:
        rows = _without_first_collectives(_without_loading(rows, whole, loop, notes), whole, notes)
    if (tuner := whole.profile.tuner()) == "Triton":
        return _without_autotuning(rows, notes) if any(row.library == "Triton" for row in rows) else rows
    if tuner:
        notes.warn(Ambiguous("Totals that include autotuning cannot be compared with another run's."))
    return rows
