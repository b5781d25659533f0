"""Each lane's steps, and the function that holds them."""

from collections.abc import Sequence

from clmin.api.model import CALLBACKS
from clmin.api.table import FUNCTIONS
from clmin.plan import steps as s
from clmin.render import layout
from clmin.render.draft import Body
from clmin.render.python import direct, memory, ordinary, syntax
from clmin.render.python.unit import Inexpressible, Style, Unit
from clmin.render.system import System
from clmin.trace.values import as_bytes

_SMALLEST_STACK = 32 << 10  # that Python accepts
_LARGEST_DEFAULT_STACK = 1 << 30


def write_lanes(unit: Unit) -> tuple[list[list[str]], list[str]]:
    """The functions, and the statements of the main lane."""
    main, *others = unit.survey.lanes
    settings = main.leading_settings
    first = main.steps[:settings]
    if unit.subject.loads_driver_first:
        variables = [step for step in first if isinstance(step, s.Setting) and step.what == "env"]
        unit.early_variables = {step.name: step.value for step in variables}
        first = tuple(step for step in first if step not in variables)
    leading = _body(unit, main, first).lines
    statements = _body(unit, main, main.steps[settings:]).lines
    bodies = {lane.name: _function_body(_body(unit, lane, lane.steps)) for lane in others}
    functions, before, starts, joins = [], [], [], []
    is_windows = unit.subject.system is System.WINDOWS
    has_sized_threads = is_windows and unit.style is not Style.PYOPENCL
    if has_sized_threads and main.leading_stack_limit:
        before.append(f"set_main_stack({main.leading_stack_limit})")
    unit.sizes_stacks |= has_sized_threads and any(
        lane.stack or lane.leading_stack_limit for lane in unit.survey.lanes
    )
    if output := unit.survey.expected_output:
        before.append(f"capture = Capture({'1, 2' if output.pattern else '1'})")
    for lane in others:
        if lane.kind == "thread":
            name, thread = unit.names.fresh("run_thread"), unit.names.fresh("thread")
            stack = f", {unit.constant('STACK_SIZE', max(lane.stack, _SMALLEST_STACK))}" if lane.stack else ""
            functions.append([f"def {name}():", *bodies[lane.name]])
            start = "start_sized_thread" if stack and has_sized_threads else "start_thread"
            starts.append(f"{thread} = {start}({name}{stack})")
            joins.append(f"{thread}.join()")
        elif lane.kind == "exit":
            unit.needs_ctypes("Python's exit handlers run before the driver's")
            functions.append(["@CFUNCTYPE(None, c_void_p)", "def run_at_exit(argument):", *bodies[lane.name]])
            before += [
                "# ctypes, because Python's own exit handlers would run before the driver's, not after them.",
                "libc._crt_atexit(run_at_exit)"
                if is_windows
                else "libc.__cxa_atexit(run_at_exit, None, None)",
            ]
    for (lane_name, signature), name in unit.callbacks.items():
        body = bodies.get(lane_name, [layout.INDENT + "pass"])
        functions.append(
            _callback_head(unit, name, signature, unit.survey.callback_lanes.get(lane_name)) + body
        )
    return functions, [*_synchronisation(unit), *before, *leading, *unit.data, *starts, *statements, *joins]


def _synchronisation(unit: Unit) -> list[str]:
    parties = unit.survey.parties
    lines = [f"done = [threading.Semaphore(0) for _ in range({unit.plan.semaphores})]"] * bool(
        unit.plan.semaphores
    )
    if parties:
        counts = [str(parties.get(barrier, 1)) for barrier in range(max(parties) + 1)]
        barrier = "Meeting" if unit.style is Style.CTYPES else "threading.Barrier"
        lines += layout.listed(f"meetings = [{barrier}(threads) for threads in [", counts, "]]")
    return lines


def _callback_head(unit: Unit, name: str, signature: str, lane: s.Lane | None) -> list[str]:
    once = ["@once"] if lane and not lane.repeats else []
    if unit.style is Style.PYOPENCL:
        return [*once, f"def {name}(status):"]
    return [
        f"@{direct.callback_type(signature)}",
        *once,
        f"def {name}(subject{', *rest' * (len(CALLBACKS[signature]) > 1)}):",
    ]


def _function_body(body: Body) -> list[str]:
    shared = [f"global {line}" for line in layout.wrapped(" ".join(body.assigned), 60) if line]
    lines = [line[:7] + line[7:].replace(" ", ", ") for line in shared] + body.lines
    return layout.indented(lines or ["pass"])


def _body(unit: Unit, lane: s.Lane, steps: Sequence[s.Step]) -> Body:
    body = unit.body = Body(lane)
    for step in steps:
        _step(unit, step)
    return body


def _remark(unit: Unit, call_id: int) -> list[str]:
    note = unit.subject.notes.get(call_id)
    return syntax.comment(note) if note else []


def _step(unit: Unit, step: s.Step) -> None:
    match step:
        case s.Invoke():
            _invoke(unit, step)
        case s.Repeat():
            _repeat(unit, step)
        case s.FindPlatform():
            _find_platform(unit, step)
        case s.Store():
            memory.store(unit, step)
        case s.Expect():
            memory.expect(unit, step)
        case s.ExpectOutput():
            _expect_output(unit, step)
        case s.ExpectSteady():
            unit.add(f"expect_steady({unit.constant('ROUNDS', step.rounds)}, {step.milliseconds / 1000})")
        case s.Setting():
            unit.add(*_setting(unit, step))
        case s.Revoke():
            unit.needs_ctypes("only the C library can make a page unreadable")
            unit.add(f"take_away({unit.address(step.at)}, {step.size})")
        case s.Sleep():
            unit.add(f"time.sleep({step.milliseconds / 1000})")
        case s.Unload():
            unit.add("unload_opencl()")
        case s.Post():
            unit.add(f"done[{step.semaphore}].release()")
        case s.Wait():
            timeout = f"timeout={s.CALLBACK_WAIT_SECONDS}" if step.bounded else ""
            unit.add(f"done[{step.semaphore}].acquire({timeout})")
        case s.Meet():
            unit.add(f"meetings[{step.barrier}].wait()")
        case s.BindObject() if step.variable in unit.survey.used:
            unit.needs_ctypes("pyopencl does not pass an object to a callback")
            value = direct.wrapped(unit, step.variable, "subject", retain=True)
            unit.add(f"{unit.assignee(step.variable)} = {value if unit.body.kind == 'callback' else None}")


def _invoke(unit: Unit, step: s.Invoke) -> None:
    if unit.is_direct(step):
        direct.invoke(unit, step, _remark(unit, step.call_id))
        return
    try:
        ordinary.invoke(unit, step, _remark(unit, step.call_id))
    except Inexpressible as refusal:
        unit.needs_ctypes(str(refusal))
        unit.refused[step.call_id] = str(refusal)


def _expect_output(unit: Unit, step: s.ExpectOutput) -> None:
    text = unit.text(as_bytes(step.pattern or step.line).decode(errors="replace").encode(), "line")
    test, what = f'{text} not in capture.end().split("\\n")', "lacks a line"
    if step.pattern:
        test, what = f"re.search({text}, capture.end(), re.MULTILINE)", "matches"
    unit.add(f"if {test}:", f'{layout.INDENT}fail("wrong result: the output {what}")')


def _repeat(unit: Unit, step: s.Repeat) -> None:
    with unit.loop() as lines:
        for item in step.body:
            _step(unit, item)
    rounds = unit.constant("ROUNDS", step.times)
    unit.add(f"for _ in range({rounds}):", *layout.indented(lines or ["pass"]))


def _find_platform(unit: Unit, step: s.FindPlatform) -> None:
    is_direct = unit.style is Style.CTYPES
    if is_direct:
        for name in ("clGetPlatformIDs", "clGetPlatformInfo"):
            direct.declare(unit, FUNCTIONS[name])
    arguments = [unit.string(as_bytes(step.name), "platform_name", is_direct), str(step.index)]
    lines = syntax.call(f"{unit.assignee(step.variable)} = find_platform", arguments)
    unit.add(*layout.with_remark(lines, _remark(unit, step.call_id), "  "))


def _setting(unit: Unit, step: s.Setting) -> list[str]:
    """The reader has checked the names against `trace.settings`."""
    name, value = (
        unit.string(as_bytes(text)) for text in (step.name, step.value * (step.what != "fp_traps"))
    )
    if step.what == "env":
        return [f"os.environ[{name}] = {value}"]
    if step.what == "locale":
        return ["with contextlib.suppress(locale.Error):", f"    locale.setlocale(locale.LC_ALL, {value})"]
    if step.what in ("ignore_signal", "limit") and unit.subject.system is System.WINDOWS:
        return []
    if step.what == "ignore_signal":
        # Python lets only its main thread do this.
        if unit.body.kind == "main":
            return [f"signal.signal(signal.{step.name}, signal.SIG_IGN)"]
        unit.needs_ctypes("the signal is ignored from another thread")
        return [f"libc.signal(signal.{step.name}, c_void_p(1))  # SIG_IGN"]
    if step.what == "limit":
        limit = min(int(step.value), (1 << 63) - 1)
        sets_default = (
            step.name == "stack" and unit.style is not Style.PYOPENCL and limit <= _LARGEST_DEFAULT_STACK
        )
        unit.sizes_stacks |= sets_default
        return [
            f"set_limit(resource.RLIMIT_{step.name.upper()}, {limit})",
            *[f"set_default_stack({limit})"] * sets_default,
        ]
    unit.needs_ctypes("Python cannot turn on floating-point traps")
    return syntax.call("trap", [f'"{name}"' for name in dict.fromkeys(step.value.split(",")) if name])
