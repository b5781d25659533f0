"""Writes the manual's generated parts: python -m tests.manual.reference

Each stands between `<!-- generated: NAME -->` and `<!-- end -->`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, get_args, get_origin

import msgspec
import typer.main

from clmin.api.workarounds import ProgramRule, Rules, keys_of
from clmin.cli import commands
from clmin.cli.options import with_option_groups
from clmin.render.result import Result
from tests.manual import conditions
from tests.support import ROOT

_PART = re.compile(r"(?s)(<!-- generated: (\w+) -->\n).*?(<!-- end -->)")
_ESCAPES = str.maketrans({"|": r"\|"})
# These are not on `Result` itself, since the audit lets through the words of clmin's own source.
MEANINGS = {
    "calls_before": "OpenCL calls in the recording",
    "calls_after": "those in the repro; a loop's body counts once",
    "replays": "every execution",
    "call_replays": "those spent on deleting calls",
    "seconds": "wall time",
    "failure": "[how it ends](../src/clmin/trace/README.md#the-ending). `kind` is signal, exit, hang, error, "
    "mismatch, leak or custom. It, `signal` and `call` are always there",
    "fault": "driver, application or unknown",
    "evidence": "each [obligation](verdict.md#the-obligations): proved, refuted or open",
    "reasons": "what decided the fault, in words that may change",
    "expected": "the error code that the call should have returned",
    "mismatch": "the [wrong answer](comparing.md). NaN, infinities and constants are strings",
    "build_log": "the log of the build that fails, without directories",
    "control": "whether repro.c passes on the [control](failures.md#the-control)",
    "repro_c": "how often it failed, the rate's 95% interval, a note if it never did, and whether it was "
    "left unbuilt for lack of a compiler",
    "repro_py": "the same",
    "original_rate": "the same before shrinking, if it was flaky",
    "conditions": "what the failure needs besides its calls",
    "workarounds": "the best first, and whether each helped the whole recording and the application (null if "
    "not tried). `cost` is the application's time with it over its time without, for a wrong answer",
    "edges": "the [values that matter](report.md#values-that-matter)",
    "culprit": "the [`switch` or `pass`](report.md#the-culprit) without which repro.c passes",
    "culprit_evidence": "the same in words, with the variables to set",
    "kernel_runs": "commands that show the failure with repro.cl",
    "explained": 'whether those were looked for "fully", "partly" (the time was up) or "not"',
    "rule": "the part of the specification",
    "tracker": "[where to send it](report.md#who-gets-it)",
    "regression": "the [versions](report.md#versions) between which it came",
    "fixed_in": "a newer version on which repro.c passes",
    "environment": "the variables that the repro needs, with their values",
    "stopped_early": '"budget", if time ran out before the verdict was complete, or "interrupted"',
    "scrubbed": "whether [scrubbing](privacy.md#scrubbing) was done",
    "remaining": "what is left of yours",
    "withheld": "files that the repros need, and that are in `DIR.work/withheld/`",
    "audit": "counts of [your words](privacy.md#the-audit), and the first 100 that are in DIR",
    "lossy": "gaps in the recording",
    "observed_with_ptrace": "whether every field of the failure could be seen",
    "system": "the driver and the machine",
    "backtrace": "that of repro.c",
    "during": "the call in flight, if a driver's thread fails",
    "libraries": "those of the backtrace, with the debug package that each lacks",
    "other_drivers": 'how repro.c ends on each. One that refuses a needed call "did not run"',
    "passes": "statistics, by the name of each pass",
    "files": "what clmin wrote in DIR",
}


def _table(heads: str, rows: Iterable[Sequence[str]]) -> list[str]:
    lines = [f"| {' | '.join(cell.translate(_ESCAPES) for cell in row)} |" for row in rows]
    return [f"| {' | '.join(heads.split())} |", "|---" * len(heads.split()) + "|", *lines, ""]


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _choices(kind: Any) -> list[str]:
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [choice for part in get_args(kind) for choice in _choices(part)]


def _usage(option: Any, kind: Any) -> str:
    value = "" if option.is_flag else option.metavar or "|".join(_choices(kind))
    return f"{', '.join(option.opts)} {value}".strip()


def _panel(title: str, options: dict[tuple[str, str], list[str]]) -> Iterator[str]:
    """Names once the commands that take most of the options, and the exceptions in their rows."""
    usual = max(options.values(), key=list(options.values()).count)
    rows = []
    for (usage, effect), names in options.items():
        more, fewer = [n for n in names if n not in usual], [n for n in usual if n not in names]
        exceptions = f" Also for {_names(more)}." * bool(more) + f" Not for {_names(fewer)}." * bool(fewer)
        rows.append((usage, effect + exceptions))
    yield from (f"## {title}", "", f"For {_names(usual)}.", "", *_table("option effect", rows))


def _commands() -> Iterator[str]:
    """Options are under the headings that they have in --help."""
    app = typer.Typer()
    functions = {name: app.command()(with_option_groups(each)) for name, each in commands._COMMANDS.items()}
    rows, panels = [], defaultdict(lambda: defaultdict(list))
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [each.metavar for each in command.params if each.param_type_name == "argument"]
        rows.append((f"`{' '.join(['clmin', name, *arguments])}`", command.help.splitlines()[0]))
        for option in (each for each in command.params if each.param_type_name == "option"):
            usage = _usage(option, functions[name].__annotations__[option.name])
            default = f" By default `{option.default}`." if option.default else ""
            panels[option.rich_help_panel][f"`{usage}`", option.help + default].append(name)
    yield from _table("command does", rows)
    others = [
        (usage, "all" if len(names) == len(rows) else ", ".join(names), effect)
        for (usage, effect), names in sorted(panels.pop(None).items())
    ]
    for title, options in panels.items():
        yield from _panel(title, options)
    yield from ("## Other options", "", *_table("option for effect", others))


def _fields_within(kind: Any) -> list[str]:
    if isinstance(kind, msgspec.inspect.StructType | msgspec.inspect.DataclassType):
        return [field.encode_name for field in kind.fields]
    parts = [*getattr(kind, "types", ()), getattr(kind, "item_type", None), getattr(kind, "value_type", None)]
    return [name for part in parts if part for name in _fields_within(part)]


def _result() -> Iterator[str]:
    rows = []
    for field in msgspec.inspect.type_info(Result).fields:
        may_be_null = msgspec.inspect.NoneType() in getattr(field.type, "types", ())
        within = [] if field.name == "failure" else _fields_within(field.type)
        rows.append((f"`{field.name}`" + " or null" * may_be_null, MEANINGS[field.name], _names(within)))
    yield from _table("field meaning holds", rows)


def _workaround() -> Iterator[str]:
    values = {str: "text", bool: "true", int: "number", tuple[str, ...]: "list"}
    for title, table in {"Keys": Rules, "`[[program]]`": ProgramRule}.items():
        rows = []
        for name, kind, key in keys_of(table):
            if kind in values:
                value = values[kind].replace("list", "functions" if key.suits else "list")
            else:
                name, value = (f"[{name}]", "table") if name == "environment" else (f"[[{name}]]", "tables")
            rows.append((f"`{name}`", value, key.meaning))
        yield from (f"## {title}", "", *_table("key value effect", rows))


_PARTS: dict[str, Callable[[], Iterable[str]]] = {
    "commands": _commands,
    "result": _result,
    "workaround": _workaround,
    "conditions": conditions.tables,
}
PAGES = ("docs/commands.md", "docs/output.md", "docs/workaround-file.md", "src/clmin/check/conditions.md")


def renewed(page: str) -> str:
    text, count = _PART.subn(lambda part: "\n".join([part[1], *_PARTS[part[2]](), part[3]]), page)
    assert count, "the page has lost its marks"
    return text


if __name__ == "__main__":
    for path in (ROOT / page for page in PAGES):
        path.write_text(renewed(path.read_text()))
