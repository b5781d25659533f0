"""Options that several commands share."""

import functools
import importlib.util
import inspect
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from clmin.errors import BadInput, MachineLacks
from clmin.hosts.options import MOST_JOBS, MachineOptions, SiteOptions
from clmin.record.options import RecordOptions, parse_max_size
from clmin.run.options import SECONDS, GoalOptions, ShrinkOptions

Json = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where to write the result.")]
Verbose = Annotated[
    int,
    Option(
        "--verbose", "-v", count=True, metavar="", show_default=False, help="Say more; twice for each replay."
    ),
]
Sync = Annotated[
    bool, Option("--sync", help="Write to disk before each step, for crashes that take the machine down.")
]


def _option(panel: str, *names: str, **details: Any) -> Any:
    return Option(*names, rich_help_panel=panel, show_default=False, **details)


_where = functools.partial(_option, "Where replays run")
_what = functools.partial(_option, "What counts as failing (a crash, an exit or a hang needs no option)")
_how = functools.partial(_option, "Shrinking")
_recording = functools.partial(_option, "Recording")


def _words(option: str, command: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(command))
    except ValueError as error:
        raise BadInput(f"{option}: {error}") from None


def site_options(
    icd: Annotated[Path | None, _where(metavar="FILE", help="Use only the driver of this .icd file.")] = None,
    library: Annotated[Path | None, _where(metavar="FILE", help="Load this library, with no loader.")] = None,
    cc: Annotated[
        str, _where(metavar="COMMAND", help="The C compiler; with --target or --runner, a cross compiler.")
    ] = "",
    no_sandbox: Annotated[bool, _where("--no-sandbox", help="Run replays without bubblewrap.")] = False,
    memory_limit: Annotated[int, _where(metavar="MIB", min=0, help="Memory for one replay.")] = 0,
    target: Annotated[
        list[str] | None,
        _where(metavar="URL", help="Run on ssh://user@host:port or adb://serial. Several share the work."),
    ] = None,
    runner: Annotated[
        str, _where(metavar="COMMAND", help="Run under an emulator, e.g. 'qemu-arm -L SYSROOT'; needs --cc.")
    ] = "",
    reboot_is_failure: Annotated[
        bool, _where("--reboot-is-failure", help="The failure is that the target reboots.")
    ] = False,
    reconnect_timeout: Annotated[
        float, _where(metavar="SECONDS", min=0, help="How long to wait for a lost target; 600 by default.")
    ] = SiteOptions.reconnect_seconds,
) -> SiteOptions:
    _words("--cc", cc)
    return SiteOptions(
        icd,
        library,
        not no_sandbox,
        cc,
        memory_limit << 20,
        tuple(target or ()),
        _words("--runner", runner),
        reboot_is_failure,
        reconnect_timeout,
    )


def machine_options(
    site: SiteOptions,
    jobs: Annotated[
        int | None,
        _where(
            "--jobs",
            "-j",
            metavar="N",
            min=1,
            max=MOST_JOBS,
            help="Replays at once: by default one for each core on a CPU driver, and one on a GPU.",
        ),
    ] = None,
    platform: Annotated[
        str | None, _where(metavar="NAME", help="Part of a platform's name, or its index.")
    ] = None,
    device: Annotated[
        str | None, _where(metavar="NAME", help="Part of a device's name, or its index.")
    ] = None,
    scheduler: Annotated[
        str | None, _where(metavar="ADDRESS", help="Run replays on the workers of this Dask scheduler.")
    ] = None,
) -> MachineOptions:
    if not scheduler:
        return MachineOptions(site, jobs, platform, device)
    if not importlib.util.find_spec("distributed"):
        raise MachineLacks("--scheduler needs Dask: pip install 'clmin[cluster]'")
    from clmin.hosts.cluster import open_cluster

    return MachineOptions(site, jobs, platform, device, functools.partial(open_cluster, scheduler))


def goal_options(
    error: Annotated[
        str | None, _what(metavar="CODE", help="A call returns this, e.g. CL_OUT_OF_RESOURCES.")
    ] = None,
    match: Annotated[str | None, _what(metavar="REGEX", help="The replay's output matches.")] = None,
    test: Annotated[
        str | None, _what(metavar="CMD", help="CMD, given the candidate's trace, exits with 0.")
    ] = None,
    reference: Annotated[
        str | None,
        _what(metavar="ICD_FILE", help="What says the right answer; also `oclgrind` or `unoptimised`."),
    ] = None,
    tolerance: Annotated[
        float | None,
        _what(metavar="FRACTION", min=0, max=1, help="For floats; by default 0.0001, and for doubles 1e-12."),
    ] = None,
    timeout: Annotated[
        float | None,
        _what(metavar="SECONDS", min=SECONDS[0], max=SECONDS[1], help="A call that takes longer has hung."),
    ] = None,
    leak: Annotated[bool, _what("--leak", help="Memory grows with each round of the work.")] = False,
) -> GoalOptions:
    return GoalOptions(error, match, test, reference, tolerance, timeout, leak)


def shrink_options(
    machine: MachineOptions,
    goal: GoalOptions,
    output: Output = Path("repro"),
    budget: Annotated[
        float | None, _how(metavar="SECONDS", min=0, help="Stop then, with the best so far.")
    ] = None,
    resume: Annotated[bool, _how("--resume", help="Continue from the checkpoint in DIR.work.")] = False,
    sync: Sync = False,
    keep_names: Annotated[bool, _how("--keep-names", help="Keep the names in kernel source.")] = False,
    kernel_reducer: Annotated[
        Literal["builtin", "cvise"], _how(help="cvise lets C-Vise finish the kernel.")
    ] = "builtin",
    also: Annotated[
        list[Path] | None, _how(metavar="ICD_FILE", help="Run the repro on this driver too, as a control.")
    ] = None,
    no_other_drivers: Annotated[
        bool, _how("--no-other-drivers", help="Use no driver and no control that was not asked for.")
    ] = False,
    zip: Annotated[bool, _how("--zip", help="Also write DIR.zip.")] = False,
    thorough: Annotated[
        bool, _how("--thorough", help="Reduce kernels fully, however many builds that takes.")
    ] = False,
    no_explain: Annotated[
        bool, _how("--no-explain", help="Look for no workarounds, and no values that matter.")
    ] = False,
    explain_for: Annotated[
        float | None,
        _how(metavar="SECONDS", min=0, help="Look for them that long, and not a quarter of the run's time."),
    ] = None,
) -> ShrinkOptions:
    return ShrinkOptions(
        output,
        machine,
        goal,
        budget,
        resume,
        sync,
        keep_names,
        kernel_reducer == "cvise",
        not no_other_drivers,
        tuple(also or ()),
        zip,
        thorough,
        0 if no_explain else explain_for,
    )


def record_options(
    app_timeout: Annotated[
        float | None,
        _recording(
            metavar="SECONDS", min=SECONDS[0], max=SECONDS[1], help="End the application then, as hung."
        ),
    ] = None,
    sync: Sync = False,
    keep_caches: Annotated[
        bool, _recording("--keep-caches", help="Leave pyopencl's and OpenCV's program caches on.")
    ] = False,
    attempts: Annotated[
        int, _recording(metavar="N", min=1, help="Run the application up to N times, until it fails.")
    ] = 1,
    max_size: Annotated[
        str | None,
        _recording(
            metavar="SIZE",
            envvar="CLMIN_MAX_SIZE",
            show_envvar=False,
            help="Keep the trace and its data within SIZE (32M, 2G), by dropping the oldest.",
        ),
    ] = None,
) -> RecordOptions:
    size = None if max_size is None else parse_max_size(max_size)
    return RecordOptions(app_timeout, sync, keep_caches, attempts, max_size=size)


_MAKERS: tuple[Callable[..., object], ...] = (site_options, machine_options, goal_options, shrink_options)
_GROUPS = {maker.__annotations__["return"]: maker for maker in (*_MAKERS, record_options)}


def _flat_parameters(function: Callable[..., object]) -> dict[str, inspect.Parameter]:
    flat: dict[str, inspect.Parameter] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        group = _GROUPS.get(parameter.annotation)
        flat |= _flat_parameters(group) if group else {name: parameter.replace(kind=parameter.KEYWORD_ONLY)}
    return flat


def _call(function: Callable[..., object], values: dict[str, object]) -> object:
    parameters = inspect.signature(function).parameters.items()
    groups = {name: _GROUPS.get(parameter.annotation) for name, parameter in parameters}
    return function(
        **{name: _call(group, values) if group else values[name] for name, group in groups.items()}
    )


def with_option_groups(command: Callable[..., object]) -> Callable[..., object]:
    """Lets a command take, say, MachineOptions, and shows typer the options that make one."""

    def flat_command(**values: object) -> object:
        return _call(command, values)

    parameters = _flat_parameters(command)
    functools.update_wrapper(flat_command, command, assigned=("__name__", "__doc__"))
    flat_command.__dict__["__signature__"] = inspect.Signature(list(parameters.values()))
    flat_command.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return flat_command
