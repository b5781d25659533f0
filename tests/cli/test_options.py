"""The command line and the Python API make the same options, from one table."""

import contextlib
from dataclasses import replace
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import clmin
from clmin import public
from clmin.cli.options import with_option_groups
from clmin.hosts.options import MachineOptions, SiteOptions
from clmin.record.options import RecordOptions
from clmin.run.options import GoalOptions, ShrinkOptions
from tests.support import ROOT


def parsed(line, env=None):
    app, made = typer.Typer(), []

    def command(shrinking: ShrinkOptions, recording: RecordOptions) -> None:
        made.extend((shrinking, recording))

    app.command()(with_option_groups(command))
    return made if CliRunner().invoke(app, line, env=env, catch_exceptions=False).exit_code == 0 else None


def on_site(**fields):
    return ShrinkOptions(machine=MachineOptions(SiteOptions(**fields)))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", ShrinkOptions()),
        ("-o out -j 3", ShrinkOptions(Path("out"), MachineOptions(jobs=3))),
        ("--budget 0 --no-other-drivers", ShrinkOptions(budget=0, other_drivers=False)),
        ("--explain-for 5", ShrinkOptions(explain_seconds=5)),
        ("--no-explain --explain-for 5", ShrinkOptions(explain_seconds=0)),
        ("--kernel-reducer cvise", ShrinkOptions(use_cvise=True)),
        ("--kernel-reducer builtin", ShrinkOptions()),
        ("--also a --also b", ShrinkOptions(also=(Path("a"), Path("b")))),
        ("--leak --tolerance 0", ShrinkOptions(goal=GoalOptions(leak=True, tolerance=0))),
        ("--no-sandbox --memory-limit 2", on_site(sandbox=False, memory_bytes=2 << 20)),
        ("--target a --target b --reconnect-timeout 0", on_site(targets=("a", "b"), reconnect_seconds=0)),
        ("--runner 'qemu -L x' --cc cc", on_site(runner=("qemu", "-L", "x"), cc="cc")),
    ],
)
def test_a_command_line_sets_its_fields_and_no_others(line, expected):
    assert parsed(line) == [expected, RecordOptions()]


def test_one_flag_can_reach_two_classes_and_a_variable_can_stand_for_a_flag():
    made = parsed("--sync", {"CLMIN_MAX_SIZE": "32M"})
    assert made == [ShrinkOptions(sync=True), RecordOptions(sync=True, max_size=32 << 20)]


@pytest.mark.parametrize("line", ["-j 0", "-j 257", "--tolerance 2", "--attempts 0", "--kernel-reducer x"])
def test_a_value_out_of_range_is_refused(line):
    assert parsed(line) is None


def test_each_public_keyword_does_what_its_flag_does(monkeypatch):
    monkeypatch.setattr(public, "open_session", lambda trace, options: contextlib.nullcontext(options))
    monkeypatch.setattr(public, "shrink_session", lambda options: options)
    values = {"jobs": 2, "timeout": 3, "budget": 4, "explain_for": 0}
    values |= {name: name for name in ("icd", "platform", "device", "error", "match")}
    switches = dict.fromkeys(("leak", "resume", "keep_names", "include_private", "thorough"), True)
    keywords = values | switches | {"other_drivers": False, "also": ["a"], "reference": Path("r")}
    assert keywords.keys() == public.ShrinkKeywords.__annotations__.keys()
    words = [*(f"--{name}={value}" for name, value in values.items()), *(f"--{name}" for name in switches)]
    line = [word.replace("_", "-") for word in words] + ["--no-other-drivers", "--also=a", "--reference=r"]
    assert clmin.shrink("trace", "out", **keywords) == replace(parsed(line)[0], output=Path("out"))
    assert clmin.shrink("trace", leak=False, other_drivers=True, jobs=None) == ShrinkOptions()
    documented = (ROOT / "docs/python.md").read_text()
    assert [name for name in keywords if f"`{name}`" not in documented] == []


def test_the_python_api_refuses_a_keyword_that_it_lacks():
    with pytest.raises(TypeError, match="'bugdet'"):
        clmin.shrink("trace", bugdet=1)
