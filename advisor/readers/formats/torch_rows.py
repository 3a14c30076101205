"""Tells apart the rows of a torch table. An operator, its kernel and a range around it all show the same GPU time."""

import re
from typing import NamedTuple

from advisor.common.words import code, duration
from advisor.model.profile import Entry, Profile, Side
from advisor.readers.text.list_names import API_NAME, RANGE_NAME


class TorchRow(NamedTuple):
    name: str
    line: int
    shapes: str | None
    self_cpu: int | None = None
    cpu_total: int | None = None
    self_gpu: int | None = None
    gpu_total: int | None = None
    calls: int | None = None
    flops: float | None = None


_WAIT = re.compile(r"(?:Stream|Context|Event) Sync|Stream Wait Event")
_PROFILER = re.compile(
    r"Activity Buffer Request|Command Buffer Full|Buffer Flush|Lazy Function Loading|Runtime Triggered Module Loading"
    r"|Unrecognized$|Instrumentation$|Resource$"
)
_KERNEL = re.compile(
    r"void |_Z|std::|Mem(?:cpy|set)|Copy\w{4,6}To|triton_|nvjet|Cijk|nccl(?:Dev)?Kernel|sm\d\d|cutlass|cudnn|ampere_"
    r"|volta_|turing_|maxwell_|[^<]{0,200}<|.{0,200}[kK]ernel(?:\(|$)"
)


def _host_side(name: str, namespaced: bool = True) -> Side:
    if API_NAME.match(name) or _PROFILER.match(name):
        return "api"
    if re.fullmatch(r"_?[a-z][a-z0-9_]*", name) and not namespaced:  # before 1.7, operators had no namespace
        return "op"
    return "op" if not RANGE_NAME.match(name) and re.search(r"::|Backward|^triton_|^record_param", name) else "range"


def _annotations(device: list[TorchRow], host: list[TorchRow], footer: int | None) -> set[TorchRow]:
    """The device rows that are ranges projected onto the GPU, not kernels."""
    twins = {row.name: row for row in host}
    found, doubtful = set(), []
    for row in device:
        twin = twins.get(row.name)
        if RANGE_NAME.match(row.name) or _WAIT.match(row.name) or _PROFILER.match(row.name):
            found.add(row)
        elif _KERNEL.match(row.name):
            continue
        elif twin or (footer and (row.self_gpu or 0) > 1.001 * footer):
            found.add(row)
        else:
            doubtful.append(row)
    if footer:  # Kernels cannot exceed the footer, so what does is a range whose host row was cut off.
        excess = sum(row.self_gpu or 0 for row in device if row not in found) - footer
        matched = {row.self_gpu for row in host}
        for row in sorted(doubtful, key=lambda r: (r.self_gpu in matched, "_" in r.name, -(r.self_gpu or 0))):
            if excess > 0.005 * footer and row.self_gpu:
                found.add(row)
                excess -= row.self_gpu
    return found


def _true_total(footer: int, kernels: int, ranges: list[TorchRow], host: list[TorchRow]) -> int:
    """Some releases count the ranges into the footer. Then the footer less the ranges is a total seen elsewhere."""
    ranges = [row for row in ranges if not _WAIT.match(row.name)]
    rest = footer - sum(row.self_gpu or 0 for row in ranges)
    if kernels >= 0.99 * footer or rest == footer or rest < 0.995 * kernels or rest <= 0:
        return footer
    if abs(rest - kernels) < 1e-4 * footer:  # the rows add up to the footer's last digits, so nothing is cut
        return rest
    operators = sum(row.self_gpu or 0 for row in host)
    enclosed = max((row.gpu_total or 0 for row in host), default=0)
    if rest < 0.99 * max(operators, enclosed):
        return footer
    # In a table that was cut while its rows were still large, more kernels follow, so a match is chance.
    last = min((row.gpu_total or 0 for row in host), default=0)
    shown = kernels if enclosed >= 0.97 * rest else max(kernels, operators)
    if shown + last > 1.005 * rest and rest >= footer / 2:
        return footer
    # A range that spans more than the whole footer's work less itself cannot be one part among others.
    return rest if max(kernels, operators, enclosed) >= 0.97 * rest or rest < footer / 2 else footer


def to_profile(rows: list[TorchRow], host_footer: int | None, gpu_footer: int | None) -> Profile:
    profile = Profile("torch", "torch-table", stated_host_ns=host_footer, sections=frozenset({"kernel", "api"}))
    device, host = [], []
    for row in rows:
        on_device = not row.cpu_total and not row.self_cpu and (row.self_gpu or row.gpu_total)
        if row.cpu_total is None and row.self_cpu is None and not _KERNEL.match(row.name):
            # With the CPU columns cut away, only its name or what it encloses gives a host row away.
            encloses = row.self_gpu is not None and row.gpu_total is not None and row.gpu_total > row.self_gpu
            on_device = on_device and not encloses and not re.search(r"^autograd::|Backward\d?$", row.name)
        if on_device and not row.name.startswith("aten::"):
            device.append(row._replace(self_gpu=row.self_gpu or row.gpu_total))
        elif row.name != "[memory]":
            host.append(row)
    ranges = _annotations(device, host, gpu_footer)
    entries = [
        Entry(row.name, "projection" if row in ranges else "gpu", row.calls, row.self_gpu, line=row.line)
        for row in device
    ]
    namespaced = any("::" in row.name and "autograd::" not in row.name for row in host)
    for row in host:
        side = _host_side(row.name, namespaced)
        # The profiler's own rows take the credit for kernels that an operator launched.
        launched = None if side == "api" else row.self_gpu
        entry = Entry(row.name, side, row.calls, row.self_cpu, total_ns=row.cpu_total, gpu_ns=launched)
        entries.append(entry._replace(gpu_total_ns=row.gpu_total, shapes=row.shapes, line=row.line, flops=row.flops))
    profile.summary = sorted(entries, key=lambda entry: entry.line or 0)
    if gpu_footer and not device and all(row.self_gpu is None for row in rows):
        profile.warnings.append(
            "This table has no self GPU time, and its GPU totals count nested operators twice, so they are not used."
        )
    elif gpu_footer:
        kernels = sum(row.self_gpu or 0 for row in device if row not in ranges)
        marks = [row for row in device if row in ranges]
        operators = [row for row in host if _host_side(row.name) != "api"]
        profile.stated_gpu_ns = _true_total(gpu_footer, kernels, marks, operators)
        if profile.stated_gpu_ns != gpu_footer:
            profile.warnings.append(
                f"The table's GPU total, {duration(gpu_footer)}, includes ranges such as {code(marks[0].name)}. "
                f"Without them it is {duration(profile.stated_gpu_ns)}."
            )
    return profile
