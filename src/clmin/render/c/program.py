"""Plan to repro.c."""

from collections.abc import Sequence

from clmin.api.constants import error_name
from clmin.api.drivers import CACHES_OFF
from clmin.api.model import CALLBACKS
from clmin.plan import steps as s
from clmin.render import layout
from clmin.render.c import calls, extensions, helpers, memory, syntax
from clmin.render.c.routines import Item, Loop, Routine
from clmin.render.c.unit import Unit
from clmin.render.draft import Body
from clmin.render.program import MSVC_LINE, ReproSource, Subject, build_line
from clmin.render.survey import callbacks_in
from clmin.render.system import System
from clmin.trace.values import as_bytes

# The last version in which each function was current.
_DEPRECATED = {
    "1_0": "clSetCommandQueueProperty",
    "1_1": "clCreateImage2D clCreateImage3D clEnqueueMarker clEnqueueBarrier clEnqueueWaitForEvents "
    "clUnloadCompiler clGetExtensionFunctionAddress",
    "1_2": "clCreateCommandQueue clCreateSampler clEnqueueTask",
    "2_2": "clSetProgramReleaseCallback",
}


def emit_c(subject: Subject) -> ReproSource:
    unit = Unit(subject)
    code = "\n\n".join("\n".join(section) for section in _code(unit) if section)
    words = helpers.words_in(code)
    support = helpers.helpers_for(words, unit)
    lines = [*_opening(unit, words), *support, "", code]
    return ReproSource("\n".join(lines) + "\n", unit.data_files)


def _opening(unit: Unit, words: set[str]) -> list[str]:
    system = unit.subject.system
    header = [
        *unit.subject.header,
        build_line({}, system),
        *[f"or: {MSVC_LINE}"] * (system is System.WINDOWS),
    ]
    switches, includes = helpers.includes_for(words, system)
    deprecated = [version for version, names in _DEPRECATED.items() if not words.isdisjoint(names.split())]
    statuses = {"FAILED": str(s.FAILED), "SETUP_FAILED": str(s.SETUP_FAILED)}
    constants = {name: value for name, value in statuses.items() if name in words} | unit.constants
    lines = [
        *syntax.comment(header, layout.WIDTH),
        *switches,
        f"#define CL_TARGET_OPENCL_VERSION {extensions.TARGET_VERSION}",
        *(f"#define CL_USE_DEPRECATED_OPENCL_{version}_APIS" for version in deprecated),
        "#include <CL/cl.h>",
        *includes,
    ]
    if constants:
        items = [f"{name} = {value}" for name, value in constants.items()]
        lines += ["", *layout.listed("enum { ", items, " };", layout.WIDTH)]
    if "WATCHED_ERROR" in words and unit.plan.watched_error is not None:
        name = error_name(unit.plan.watched_error)
        lines += [f"#define WATCHED_ERROR {name}", f'#define WATCHED_ERROR_NAME "{name}"']
        words = words | {name}
    if definitions := extensions.definitions(words):
        lines += ["", *definitions]
    return lines


def _code(unit: Unit) -> list[list[str]]:
    main, *others = unit.routines
    # Main is written first, so that names are numbered in the order in which things happen.
    bodies = {routine: _body(unit, routine) for whole in unit.routines for routine in (*whole.parts, whole)}
    bodies[main] = _main_body(unit, bodies[main])
    nested = {
        address.name for lane in unit.survey.callback_lanes.values() for address in callbacks_in(lane.steps)
    }
    prototypes = [
        line
        for name, routine in unit.callbacks.items()
        if name in nested
        for line in _callback_head(routine.name, unit.survey.signatures[name], ";")
    ]
    functions = [
        [*_callback_head(name, signature), "{", *layout.indented(_unused(signature, False)), "}"]
        for signature, name in unit.idle_callbacks.items()
    ]
    for whole in (*sorted(others, key=lambda routine: routine not in unit.callbacks.values()), main):
        functions += (_function(unit, routine, bodies[routine]) for routine in (*whole.parts, whole))
    in_order = sorted(unit.extensions, key=lambda function: bool(function.addition))
    is_weak = unit.dialect.has_weak_symbols
    declarations = [line for function in in_order for line in extensions.declaration(function, is_weak)]
    return [declarations, unit.strings, [*unit.file_scope, *_synchronisation(unit), *prototypes], *functions]


def _synchronisation(unit: Unit) -> list[str]:
    return [
        *[f"static {unit.dialect.semaphore_type} done[{unit.plan.semaphores}];"] * bool(unit.plan.semaphores),
        *[f"static {unit.dialect.counter_type} arrivals[{unit.plan.barriers}];"] * bool(unit.survey.parties),
    ]


def _function(unit: Unit, routine: Routine, body: list[str]) -> list[str]:
    lane = routine.lane
    if lane is None or lane.kind == "exit":
        head = [f"static void {routine.name}(void)"]
    elif lane.kind == "main":
        return _main(unit, body)
    elif lane.kind == "thread":
        head, body = [unit.dialect.thread_head.format(name=routine.name)], [*body, unit.dialect.thread_end]
    else:
        signature = unit.survey.signatures[lane.name]
        binds = any(isinstance(step, s.BindObject) and step.variable in unit.shown for step in lane.steps)
        head = _callback_head(routine.name, signature)
        body = [*_unused(signature, binds), *([] if lane.repeats else unit.dialect.once), *body]
    return _block(head, body)


def _block(head: list[str], body: list[str]) -> list[str]:
    return [*head, "{", *layout.indented(body), "}"]


def _checks_heap(unit: Unit) -> bool:
    return unit.plan.malloc_checks and unit.subject.system is System.LINUX


def _main(unit: Unit, body: list[str]) -> list[str]:
    dialect, stack = unit.dialect, unit.plan.lanes[0].leading_stack_limit
    head = ["int main(int argc, char **argv)" if _checks_heap(unit) else "int main(void)"]
    if dialect.set_stack_limit or not stack:
        return _block(head, [*body, "return 0;"])
    thread = f"start_thread(run_main, {unit.constant('STACK_SIZE', stack)})"
    return [
        *_block([dialect.thread_head.format(name="run_main")], [*body, dialect.thread_end]),
        "",
        "/* The size of the first thread's stack is fixed, so another does the work. */",
        *_block(head, [dialect.join.format(thread=thread), "return 0;"]),
    ]


def _callback_head(name: str, signature: str, ending: str = "") -> list[str]:
    return layout.listed(f"static void CL_CALLBACK {name}(", CALLBACKS[signature], ")" + ending, layout.WIDTH)


def _parameters(signature: str) -> list[str]:
    return [parameter.split()[-1].lstrip("*") for parameter in CALLBACKS[signature]]


def _unused(signature: str, uses_first: bool) -> list[str]:
    names = _parameters(signature)[uses_first:]
    return [", ".join(f"(void){name}" for name in names) + ";"] if names else []


def _main_body(unit: Unit, body: list[str]) -> list[str]:
    plan, dialect = unit.plan, unit.dialect
    lines = [*dialect.prologue, *(f'need_withheld("{file}");' for file in unit.withheld)]
    if _checks_heap(unit):
        restart = [
            *(_setenv(unit, name, value) for name, value in s.MALLOC_CHECK_ENVIRONMENT.items()),
            'require(execv("/proc/self/exe", argv) == 0, "execv");',
        ]
        lines += [
            "#ifdef __GLIBC__",
            "/* The heap checks of glibc can be turned on only when a process starts. */",
            'if (argc > 0 && !getenv("MALLOC_CHECK_")) {',
            *layout.indented(restart),
            "}",
            "#else",
            "(void)argc, (void)argv;",
            "#endif",
        ]
    if plan.cold_cache:
        lines += (_setenv(unit, name, value) for name, value in CACHES_OFF.items())
    if output := unit.survey.expected_output:
        lines.append(f"capture_output({int(bool(output.pattern))});")
    if plan.semaphores:
        making = dialect.make_semaphore.format(semaphore="done[i]")
        lines.append(f"for (int i = 0; i < {plan.semaphores}; i++) {making}")
    starts, joins = [], []
    for routine in unit.routines:
        if routine.lane and routine.lane.kind == "exit":
            lines.append(f"atexit({routine.name});")
        elif routine.lane and routine.lane.kind == "thread":
            thread = unit.names.fresh("thread")
            stack = unit.constant("STACK_SIZE", routine.lane.stack) if routine.lane.stack else "0"
            starts.append(f"{dialect.thread_type} {thread} = start_thread({routine.name}, {stack});")
            joins.append(dialect.join.format(thread=thread))
    settings = plan.lanes[0].leading_settings  # each is one item of `body`
    return [*lines, *filter(None, body[:settings]), *unit.at_start, *starts, *body[settings:], *joins]


def _body(unit: Unit, routine: Routine) -> list[str]:
    unit.body = Body(routine.lane, routine.repeats)
    _write(unit, routine.items)
    return unit.body.lines


def _write(unit: Unit, items: Sequence[Item]) -> None:
    for item in items:
        if isinstance(item, Loop):
            with unit.loop() as lines:
                _write(unit, item.body)
            rounds = unit.constant("ROUNDS", item.times)
            unit.add(f"for (int pass = 0; pass < {rounds}; pass++) {{", *layout.indented(lines), "}")
        elif isinstance(item, Routine):
            unit.add(f"{item.name}();")
        else:
            _step(unit, item)


def _step(unit: Unit, step: s.Step) -> None:
    match step:
        case s.Invoke():
            calls.Invocation(unit, step).write()
        case s.FindPlatform():
            opening = f"{unit.assignee(step.variable)} = " if step.variable in unit.shown else ""
            arguments = [unit.string(as_bytes(step.name), "platform_name"), str(step.index)]
            lines = layout.listed(opening + "find_platform(", arguments, ");")
            unit.add(*layout.with_remark(lines, calls.remark(unit, step.call_id)))
        case s.Store():
            memory.store(unit, step)
        case s.Expect():
            memory.expect(unit, step)
        case s.ExpectOutput():
            check = "fail_if_matches" if step.pattern else "expect_line"
            text = step.line if step.pattern else f"\n{step.line}\n"
            if step.pattern and unit.dialect.has_regular_expressions:
                text = syntax.posix_pattern(step.pattern, step.line)
            unit.add(*layout.listed(f"{check}(", ["end_capture()", unit.text(as_bytes(text), "line")], ");"))
        case s.ExpectSteady():
            unit.add(f"expect_steady({unit.constant('ROUNDS', step.rounds)}, {step.milliseconds / 1000});")
        case s.Setting():
            unit.add(_setting(unit, step))
        case s.Revoke():
            unit.add(f"take_away({unit.reference(step.at)}, {syntax.size(step.size)});")
        case s.Sleep():
            seconds, rest = divmod(step.milliseconds, 1000)
            times = {"seconds": seconds, "nanoseconds": rest * 10**6, "milliseconds": step.milliseconds}
            unit.add(unit.dialect.sleep.format(**times))
        case s.Unload():
            unit.add("unload_opencl();")
        case s.Post():
            unit.add(unit.dialect.post.format(semaphore=f"done[{step.semaphore}]"))
        case s.Wait():
            wait = unit.dialect.wait_briefly if step.bounded else unit.dialect.wait
            unit.add(wait.format(semaphore=f"done[{step.semaphore}]"))
        case s.Meet():
            unit.add(f"meet(&arrivals[{step.barrier}], {step.parties});")
        case s.BindObject() if step.variable in unit.shown:
            signature = unit.survey.signatures.get(unit.body.lane.name) if unit.body.lane else None
            ctype, value = unit.type_of(step.variable), _parameters(signature)[0] if signature else "NULL"
            fits = not signature or CALLBACKS[signature][0].startswith(ctype)
            unit.add(f"{unit.assignee(step.variable)} = {'' if fits else f'({ctype})'}{value};")


def _setenv(unit: Unit, name: str, value: str) -> str:
    entry = unit.string(as_bytes(f"{name}={value}"), "variable")
    return f"{unit.dialect.putenv}({'(char *)' * entry.isidentifier()}{entry});"


def _setting(unit: Unit, step: s.Setting) -> str:
    """Is empty where the system has no such state. The reader has checked the names: see `trace.settings`."""
    dialect = unit.dialect
    if step.what == "env":
        return _setenv(unit, step.name, step.value)
    if step.what == "locale":
        return f"setlocale(LC_ALL, {unit.string(as_bytes(step.value), 'locale_name')});"
    if step.what == "ignore_signal":
        return dialect.ignore_signal.format(name=step.name)
    if step.what == "limit":
        form = dialect.set_stack_limit if step.name == "stack" else dialect.set_limit
        return form.format(name=step.name.upper(), value=layout.integer(int(step.value)))
    names = dict.fromkeys(filter(None, step.value.split(",")))
    traps = (dialect.trap_names.get(name, f"FE_{name.upper()}") for name in names)
    return dialect.set_traps.format(traps="|".join(traps) or 0)
