"""The tables of src/clmin/check/conditions.md."""

from collections import Counter

from clmin.api.error_lists import conditions_of
from clmin.api.table import OPENCL

_MOST_NAMED = 8
_SECTIONS = {
    "Checked": "A call that breaks one gets a finding.",
    "Checked in part": "Where the trace cannot decide one, it counts as unchecked for that call.",
    "Unchecked": "Most depend on the device. Their codes are not held against a driver.",
    "Unchecked, with no code": "If one is broken nothing is promised, so not even a crash proves a bug.",
}


def _section(condition):
    checked, in_part, unchecked, no_code = _SECTIONS
    if condition.rule:
        return in_part if condition.is_partial else checked
    return unchecked if condition.codes else no_code


def _code(name):
    return f"`{name.removeprefix('CL_INVALID_').lower()}`" if name.startswith("CL_INVALID_") else f"`{name}`"


def tables():
    users = {}
    for function in (each for each in OPENCL if not each.twin_of):
        inherited = next((conditions_of(f) for f in OPENCL if f.name == function.counterpart), ())
        for c in conditions_of(function):
            if not (function.name.startswith("clCommand") and c.text in (each.text for each in inherited)):
                users.setdefault((_section(c), c.text, c.codes, c.rule), []).append(function.name)
    counts = Counter(key[0] for key in users)
    lines = []
    for title, meaning in _SECTIONS.items():
        lines += [f"## {title}", "", f"{counts[title]} conditions. {meaning}", ""]
        lines += ["| condition | codes | rule | functions |", "|---|---|---|---|"]
        for (section, clause, codes, rule), names in users.items():
            if section == title:
                named = (
                    ", ".join(names) if len(names) <= _MOST_NAMED else f"{names[0]} and {len(names) - 1} more"
                )
                lines.append(
                    f"| {clause} | {', '.join(map(_code, codes))} | {rule and f'`{rule}`'} | {named} |"
                )
        lines.append("")
    return lines
