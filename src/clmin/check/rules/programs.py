"""Programs and their builds."""

import posixpath

from clmin.api import error_lists as must
from clmin.api.constants import CL
from clmin.check.finding import Finding, Severity
from clmin.check.model.objects import Object, ProgramObject
from clmin.check.model.state import State
from clmin.check.model.storage import Span
from clmin.check.rules.bounds import reach_behind_pointer
from clmin.check.rules.handles import report_bad_pointer
from clmin.check.rules.options import check_options
from clmin.check.source import Source, linked, source_of
from clmin.kernel.parse.options import option_macros, option_value, split_options
from clmin.trace.model import Call
from clmin.trace.values import Memory, Wild

_NEED_EXECUTABLE = (
    CL.PROGRAM_NUM_KERNELS,
    CL.PROGRAM_KERNEL_NAMES,
    CL.PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT,
    CL.PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT,
)


def _new_program(state: State, call: Call, origin: str) -> ProgramObject:
    """When the call returned none, the result is not kept."""
    context = state.find(call.args[0], Object) if call.returned else None
    program = ProgramObject(call.returned, "program", context, None)
    program.origin = origin
    return state.add(program) if call.returned else program


def _check_items(state: State, call: Call, param: str) -> None:
    items = call[param]
    if isinstance(items, Wild):
        return
    if not isinstance(items, tuple) or not items or None in items:
        state.broken(must.ITEMS, call, param, f"{param} is empty, or holds a null.")
        return
    for item in items:
        if isinstance(item, Wild):
            report_bad_pointer(state, call, param, item)
        elif isinstance(item, Memory):
            reach_behind_pointer(state, call, param, item, Span(0, item.size))


def from_source(state: State, call: Call) -> None:
    _check_items(state, call, "strings")
    _new_program(state, call, "source").source = source_of(call["strings"])


def from_binary(state: State, call: Call) -> None:
    _check_items(state, call, "binaries")
    program, binaries = _new_program(state, call, "binary"), call["binaries"]
    program.linkable, lengths = True, call["lengths"]
    # A trace may leave out the lengths of a call that succeeded.
    if 0 in lengths if isinstance(lengths, tuple) else lengths is None and call.status:
        state.broken(must.ITEMS, call, "lengths", "lengths is null, or holds a 0.")
    if isinstance(binaries, tuple) and any(item and not state.find(item, ProgramObject) for item in binaries):
        message = "The binary is not one that this trace got whole from the driver, so it may be damaged."
        remedy = "Build from source; if that passes, delete the cached binary."
        state.caution("unchecked-binary", call, "binaries", message, remedy)
    origin = state.find(binaries[0], ProgramObject) if isinstance(binaries, tuple) and binaries else None
    if origin:
        program.source, program.options = origin.source, origin.options
        if not (origin.built or origin.linkable):
            message = f"{origin.name} comes from a program that had not been built."
            state.undefined(
                "not-built",
                call,
                origin.name,
                message,
                "Call clBuildProgram before you ask for the binary.",
                must.ITEMS.codes,
                is_sure=False,
            )


def from_il(state: State, call: Call) -> None:
    if call["il"] is not None and call.number("length"):
        message = "clmin cannot tell whether the IL is valid, or fit for this device."
        state.caution("unchecked-binary", call, "il", message, "Check it with spirv-val.")
    reach_behind_pointer(state, call, "il", call["il"], Span(0, call.number("length")))
    _new_program(state, call, "il")


def from_built_ins(state: State, call: Call) -> None:
    _new_program(state, call, "built-in").built = True


def query_program(state: State, call: Call) -> None:
    program = state.find(call.args[0], ProgramObject)
    if program and call["param_name"] in _NEED_EXECUTABLE:
        executable(state, call)
    elif program and call["param_name"] == CL.PROGRAM_BINARIES:
        for name in call.defines:
            binary = state.add(ProgramObject(name, "binary", None, program.source))
            binary.options, binary.built, binary.linkable = program.options, program.built, program.linkable


def store_file(state: State, call: Call) -> None:
    state.files.append(call)


def _check_headers(state: State, call: Call, program: ProgramObject, options: str) -> None:
    if not program.source or "include" not in program.source.words or call.get("input_headers"):
        return
    directories = ["", *filter(None, (option_value(option, "-I") for option in split_options(options)))]
    known = {posixpath.normpath(file.text("path")) for file in state.files}
    starts = {posixpath.join(file.text("cwd"), place) for file in state.files for place in directories}
    for name in program.source.includes:
        if known.isdisjoint(posixpath.normpath(posixpath.join(start, name)) for start in starts):
            message = "A header that the source includes is not among the trace's files."
            state.caution("missing-header", call, program.name, message, "Give its directory with -I.")


def _check_source(state: State, call: Call, name: str, source: Source, options: str) -> None:
    is_cpp = "c++" in options.lower()
    has_headers = "include" in source.words or "-include" in options
    if source.has_sampler_without_filter:
        message, remedy = "A sampler in the source names no filter mode.", "Add CLK_FILTER_NEAREST."
        state.caution("image-access", call, name, message, remedy)
    for breach in source.breaches:
        is_defined = not option_macros(options).keys().isdisjoint(breach.words)
        is_sure = breach.is_sure and not (is_cpp or has_headers or is_defined)
        if breach.rule != "recursion":
            # Compilers diagnose these, so one that accepts it has an extension, or saw another text.
            if not is_sure:
                continue
            is_sure = call.status != 0
        severity = Severity.UNDEFINED if is_sure else Severity.CAUTION
        owed = must.SOURCE[call.name].codes[:1] if is_sure else ()
        state.report(
            Finding(breach.rule, call.id, name, severity, breach.message, owed, breach.remedy, None, is_sure)
        )


def _check_loaded_options(state: State, call: Call, program: ProgramObject, options: str) -> None:
    if program.options is not None and not set(program.options.split()).issuperset(options.split()):
        message = f"{program.name} is built with options that its binary was not."
        state.caution("bad-options", call, program.name, message, "Pass the same options, or none.")


def ask_about_build(state: State, call: Call) -> None:
    """The answer is not recorded, so an application that asks is taken to have waited."""
    if program := state.find(call.args[0], ProgramObject):
        program.is_building = False


def build(state: State, call: Call) -> None:
    options, program = check_options(state, call), state.find(call.args[0], ProgramObject)
    if program is None:
        return
    _check_headers(state, call, program, options)
    is_build = call.name == "clBuildProgram"
    if program.origin in ("link", "built-in") or (
        program.origin == "binary" and not (is_build or "spir" in options)
    ):
        state.broken(must.HAS_CODE, call, program.name, f"{program.name} has no code that {call.name} takes.")
    if program.is_building:
        state.skip(call, must.BUILD_IS_OVER)
    if program.origin == "binary":
        _check_loaded_options(state, call, program, options)
    elif program.source:
        _check_source(state, call, program.name, program.source, options)
    if program.holders:
        message = f"{program.name} is built again while kernels made from it exist."
        remedy = "Release its kernels first."
        state.broken(must.NO_KERNELS, call, program.name, message, remedy)
    elif not all(launch.done for launch in program.launches.values()):
        message = f"{program.name} is built again while a launch may still hold one of its kernels."
        state.caution("kernels-attached", call, program.name, message, "Wait for the launch first.")
    if call.status:
        program.built &= call.status != CL.BUILD_PROGRAM_FAILURE
        return
    program.is_building = call["pfn_notify"] is not None
    program.built |= is_build
    program.linkable |= not is_build
    # A binary keeps the options that it was compiled with.
    program.options = f"{program.options or ''} {options}" if program.origin == "binary" else options


def link(state: State, call: Call) -> None:
    options = check_options(state, call)
    found = [state.objects.get(name) for name in call.objects("input_programs")]
    inputs = [program for program in found if isinstance(program, ProgramObject)]
    for program in inputs:
        if not program.linkable:
            message = f"{program.name} has not been compiled."
            remedy = "Call clCompileProgram first."
            # If none has been, the call need only link nothing.
            is_sure = any(other.linkable for other in inputs)
            state.broken(must.COMPILED, call, program.name, message, remedy, is_sure=is_sure)
        elif program.is_building or program.origin == "binary" or not state.facts.has_one_device:
            state.skip(call, must.COMPILED, must.BUILD_IS_OVER)
    result = _new_program(state, call, "link")
    result.linkable = "-create-library" in options
    result.built = not (result.linkable or call.status) and any(program.linkable for program in inputs)
    sources = tuple(program.source for program in inputs if program.source)
    if sources and len(sources) == len(found):
        result.source = linked(sources)
        result.options = " ".join(program.options or "" for program in inputs)
        # Only what no single part shows: calls that go round between them.
        if len(sources) > 1 and not any(source.breaches for source in sources):
            _check_source(state, call, "input_programs", result.source, result.options)


def executable(state: State, call: Call) -> ProgramObject | None:
    """Returns the call's program, which must have been built."""
    program = state.find(call.args[0], ProgramObject)
    if program and program.kind == "program" and not program.built:
        remedy = "Call clBuildProgram first, also for a binary, and check its result."
        state.broken(must.BUILT, call, program.name, f"{program.name} has not been built.", remedy)
    elif program and program.is_building:
        message = f"The build of {program.name} was given a callback, and may not be over."
        state.broken(
            must.BUILT,
            call,
            program.name,
            message,
            "Wait for the build's callback before you use the program.",
            is_sure=False,
            rule="still-building",
        )
    return program
