"""nvprof's section on unified memory. Its times lie within those of the kernels, so they are no GPU rows."""

import re

from advisor.common.units import unit_ns
from advisor.model.profile import Entry, Profile
from advisor.readers.text.lines import Line
from advisor.readers.text.numbers import whole

_KINDS = ("Host To Device", "Device To Host", "Device To Device", "page fault groups", "Page fault groups")
_DEVICE = re.compile(r'\s{0,40}Device "([^"]{1,80}) \(\d{1,3}\)"')
_ROW = re.compile(
    r"\s{0,40}(?P<count>\d{1,12})(?:\s{1,40}\S{1,20}){3}\s{1,40}(?:-|(?P<size>\d{1,9}\.\d{1,9})(?P<prefix>[KMGT]?)B)"
    r"\s{1,40}(?P<time>\d{1,9}\.\d{1,9})(?P<unit>[num]?s)\s{1,40}(?P<name>.{1,40})"
)


def read(lines: list[Line]) -> Profile | None:
    entries = []
    for line in lines:
        if line.text.endswith(_KINDS) and (row := _ROW.fullmatch(line.text)):
            size = float(row["size"]) * 1024 ** " KMGT".index(row["prefix"] or " ") if row["size"] else None
            time = whole(float(row["time"]) * unit_ns(row["unit"]))
            entries.append(Entry(row["name"], "paging", int(row["count"]), time, bytes=whole(size), line=line.number))
    device = next((found[1] for line in lines if (found := _DEVICE.match(line.text))), None) if entries else None
    return Profile("nvprof", "nvprof", entries, sections=frozenset({"paging"}), gpu_name=device) if entries else None
