"""Plan to repro.py, in up to three styles: the plainest that still fails is the one to send."""

from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise

from clmin.api.constants import error_name
from clmin.api.drivers import CACHES_OFF
from clmin.plan import steps as s
from clmin.render import layout
from clmin.render.program import ReproSource, Subject
from clmin.render.python import helpers, syntax
from clmin.render.python.lanes import write_lanes
from clmin.render.python.systems import CRASH_AS_C_DOES
from clmin.render.python.unit import Inexpressible, Style, Unit
from clmin.render.survey import Survey
from clmin.render.system import System
from clmin.render.withholding import MISSING

_FAILING = "this call must reach the driver exactly as it does from C"
_RACING = "pyopencl may hold the interpreter's lock in this call, which must overlap another"


def python_variants(subject: Subject, failing_call_ids: Collection[int]) -> Iterator[ReproSource]:
    """Plain pyopencl; pyopencl with some calls through ctypes; ctypes alone. The last is always there."""
    survey = Survey(subject.plan)
    if survey.unloads:
        reason = "pyopencl cannot unload the library"
    else:
        reason = "the failure does not show through pyopencl, which makes calls of its own"
        try:
            plain = _program(Unit(subject, survey, Style.PYOPENCL, {}))
        except Inexpressible:
            plain = None
        if plain:
            yield plain
        direct = dict.fromkeys(_racing(survey), _RACING) | dict.fromkeys(failing_call_ids, _FAILING)
        unit, mixed = _mixed(subject, survey, direct)
        is_different = any(map(unit.is_direct, survey.calls))
        if not plain or is_different or unit.sizes_stacks:
            yield mixed
    yield _program(Unit(subject, survey, Style.CTYPES, {}), reason)


def _racing(survey: Survey) -> Iterator[int]:
    for lane in survey.lanes:
        for steps in (lane.steps, *(step.body for step in lane.steps if isinstance(step, s.Repeat))):
            for first, second in pairwise(steps):
                if isinstance(first, s.Meet) and isinstance(second, s.Invoke):
                    yield second.call_id


def _mixed(subject: Subject, survey: Survey, direct: dict[int, str]) -> tuple[Unit, ReproSource]:
    """What one call makes through ctypes can force another to follow, so this repeats until none does."""
    while True:
        unit = Unit(subject, survey, Style.MIXED, direct)
        program = _program(unit)
        if not unit.refused:
            return unit, program
        direct = direct | unit.refused


def _program(unit: Unit, reason: str = "") -> ReproSource:
    system = unit.subject.system
    functions, statements = write_lanes(unit)
    declarations = "\n".join(line for lines in unit.declarations.values() for line in lines).strip("\n")
    code = [
        declarations.replace("\n" * 5, "\n" * 3),
        "\n".join(unit.strings),
        *("\n".join(function) for function in functions),
        "\n".join([*statements, "", *_ending(unit)]),
    ]
    words = helpers.words_in("\n".join(code))
    replaced = {"find_platform": helpers.FIND_PLATFORM_DIRECTLY} if unit.style is Style.CTYPES else {}
    replaced |= {"declare": helpers.DECLARE_LAZILY} if unit.survey.unloads else {}
    support = helpers.helpers_for(words, replaced, system)
    setup = "\n".join(_setup(unit, words, reason))
    hook = _SETUP_FAILED
    if system is System.WINDOWS and unit.style is not Style.PYOPENCL:
        hook = hook.replace('    print("setup', CRASH_AS_C_DOES + '    print("setup')
    words |= helpers.words_in(setup) | helpers.words_in(hook)
    opening = [
        *syntax.docstring([*unit.subject.header, system.python_line]),
        "",
        *helpers.standard_imports(words),
        "",
        *(f"{name} = {value}" for name, value in _constants(unit, words).items()),
    ]
    sections = ["\n".join(opening), hook, setup, *support, *code]
    return ReproSource("\n\n\n".join(filter(None, sections)) + "\n", unit.data_files)


_SETUP_FAILED = """\
def setup_failed(kind, error, trace):
    traceback.print_exception(kind, error, trace)
    print("setup failed:", f"{kind.__name__}: {error}".splitlines()[0], file=sys.stderr, flush=True)
    os._exit(SETUP_FAILED)"""


def _constants(unit: Unit, words: set[str]) -> dict[str, str]:
    constants = {"FAILED": str(s.FAILED)} if "FAILED" in words else {}
    constants["SETUP_FAILED"] = str(s.SETUP_FAILED)
    if "WATCHED_ERROR" in words and unit.plan.watched_error is not None:
        constants["WATCHED_ERROR"] = str(unit.plan.watched_error)
        constants["WATCHED_ERROR_NAME"] = f'"{error_name(unit.plan.watched_error)}"'
    return constants | unit.constants


def _setup(unit: Unit, words: set[str], reason: str) -> list[str]:
    """Comes before numpy and pyopencl are imported, so that a missing one is not taken for the failure."""
    system, lines = unit.subject.system, ["sys.excepthook = setup_failed"]
    if unit.withheld:
        missing = layout.listed("raise FileNotFoundError(", [f'f"{{path}} {MISSING}"'], ")")
        lines += layout.listed("for path in [", [f'"{file}"' for file in unit.withheld], "]:")
        lines += layout.indented(["if not os.path.exists(path):", *layout.indented(missing)])
    if "start_thread" in words:
        lines.append("threading.excepthook = lambda info: setup_failed(*info[:3])")
    if unit.style is not Style.PYOPENCL and (unit.callbacks or words & {"run_at_exit", "start_sized_thread"}):
        lines.append("sys.unraisablehook = lambda info: setup_failed(*info[:3])")
    if unit.plan.malloc_checks and system is System.LINUX:
        restart = [
            *_environment(s.MALLOC_CHECK_ENVIRONMENT),
            "os.execv(sys.executable, [sys.executable, *sys.argv])",
        ]
        lines += [
            'if "MALLOC_CHECK_" not in os.environ:  # glibc reads these only when a process starts',
            *layout.indented(restart),
        ]
    if unit.plan.cold_cache:
        lines += _environment(CACHES_OFF)
    if unit.style is not Style.CTYPES and "program" in unit.subject.kinds.values():
        lines.append('os.environ["PYOPENCL_NO_CACHE"] = "1"  # every build must reach the driver')
    if unit.hides_warnings:
        lines.append('warnings.filterwarnings("ignore", "Pre-build attribute access")')
    if unit.subject.loads_driver_first:
        lines += [
            *_environment(unit.early_variables),
            "# The driver is loaded first, since numpy brings libraries with which it cannot start.",
            f'CDLL("{system.library}").clGetPlatformIDs(0, None, byref(c_uint()))',
        ]
    imports = ["import numpy as np"] * ("np" in words) + ["import pyopencl as cl"] * (
        unit.style is not Style.CTYPES
    )
    state = syntax.comment(f"Every call goes through ctypes, because {reason}.") if reason else []
    # On Windows a module does not lead to what it imports. Any loader serves for another's objects.
    if "opencl" in words and unit.style is Style.MIXED and system is not System.WINDOWS:
        state.append(
            "opencl = CDLL(cl._cl.__file__)  # leads to pyopencl's loader, which may be a private copy"
        )
    elif "opencl" in words:
        state.append(f'opencl = CDLL("{system.library}")')
    libc = 'CDLL("ucrtbase")' if system is System.WINDOWS else "CDLL(None)"
    initial = {"libraries": "[]", "libc": libc, "kernel32": 'CDLL("kernel32")', "kept": "[]"}
    state += (f"{name} = {value}" for name, value in initial.items() if name in words)
    return [*lines, *[""] * bool(imports), *imports, *[""] * bool(state), *state]


def _environment(variables: Mapping[str, str]) -> list[str]:
    def quoted(text: str) -> str:
        return " ".join(syntax.string_lines(text.encode(errors="replace"), is_bytes=False))

    return [f"os.environ[{quoted(name)}] = {quoted(value)}" for name, value in variables.items()]


def _ending(unit: Unit) -> list[str]:
    if unit.style is not Style.PYOPENCL:
        return ["libc.exit(0)  # runs the driver's exit handlers, but releases and frees nothing first"]
    if any(signature == "event" for signature in unit.survey.signatures.values()):
        return ["os._exit(0)  # a callback that meets the interpreter's shutdown would abort the process"]
    return [
        "# Python would now release every object, which the C repro does not. A frozen cycle prevents that.",
        "everything = [*globals().values()]",
        "everything.append(everything)",
        "gc.freeze()",
    ]
