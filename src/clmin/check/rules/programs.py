"""Programs, their builds, and the kernels made from them."""

import posixpath
import re

from clmin.api.constants import CL
from clmin.check.finding import Finding, Severity
from clmin.check.model.objects import Kernel, Object, ProgramObject
from clmin.check.model.state import Check, State
from clmin.check.model.storage import Span
from clmin.check.rules.bounds import reach_behind_pointer
from clmin.check.rules.handles import report_wild_pointer
from clmin.check.source import Source, linked, source_of
from clmin.kernel.parse.options import option_macros, option_value, split_options
from clmin.trace.model import Call
from clmin.trace.values import Memory, Wild

_DANGLING_OPTION = re.compile(r"(?:^|\s)(-[ID])\s*\Z")
_OPTION_ERRORS = {
    "clBuildProgram": "CL_INVALID_BUILD_OPTIONS",
    "clCompileProgram": "CL_INVALID_COMPILER_OPTIONS",
    "clLinkProgram": "CL_INVALID_LINKER_OPTIONS",
}
_SOURCE_ERRORS = {
    "clBuildProgram": "CL_BUILD_PROGRAM_FAILURE",
    "clCompileProgram": "CL_COMPILE_PROGRAM_FAILURE",
    "clLinkProgram": "CL_LINK_PROGRAM_FAILURE",
}


def _new_program(state: State, call: Call) -> ProgramObject:
    """When the call returned none, the result is not kept."""
    context = state.find(call.args[0], Object) if call.returned else None
    program = ProgramObject(call.returned, "program", context, None)
    return state.add(program) if call.returned else program


def _check_items(state: State, call: Call, param: str) -> None:
    items = call[param]
    if isinstance(items, Wild):
        return
    if not isinstance(items, tuple) or not items or None in items:
        state.invalid("null-pointer", call, param, f"{param} is empty, or holds a null.", "CL_INVALID_VALUE")
        return
    for item in items:
        if isinstance(item, Wild):
            report_wild_pointer(state, call, param)
        elif isinstance(item, Memory):
            reach_behind_pointer(state, call, param, item, Span(0, item.size))


def _from_source(state: State, call: Call) -> None:
    _check_items(state, call, "strings")
    _new_program(state, call).source = source_of(call["strings"])


def _from_binary(state: State, call: Call) -> None:
    _check_items(state, call, "binaries")
    program, binaries = _new_program(state, call), call["binaries"]
    program.linkable = program.is_loaded = True
    if isinstance(binaries, tuple) and any(item and not state.find(item, ProgramObject) for item in binaries):
        message = "The binary is not one that this trace got whole from the driver, so it may be damaged."
        remedy = "Build from source; if that passes, delete the cached binary."
        state.caution("unchecked-binary", call, "binaries", message, remedy)
    origin = state.find(binaries[0], ProgramObject) if isinstance(binaries, tuple) and binaries else None
    if origin:
        program.source, program.options = origin.source, origin.options
        if not (origin.built or origin.linkable):
            message = f"{origin.name} comes from a program that had not been built."
            state.caution("not-built", call, origin.name, message, "Build it first.", "CL_INVALID_VALUE")


def _from_il(state: State, call: Call) -> None:
    if call["il"] is None or not call.number("length"):
        state.invalid("null-pointer", call, "il", "il is null or empty.", "CL_INVALID_VALUE")
    else:
        message = "clmin cannot tell whether the IL is valid, or fit for this device."
        state.caution("unchecked-binary", call, "il", message, "Check it with spirv-val.")
    reach_behind_pointer(state, call, "il", call["il"], Span(0, call.number("length")))
    _new_program(state, call)


def _from_built_ins(state: State, call: Call) -> None:
    _new_program(state, call).built = True


def _query_program(state: State, call: Call) -> None:
    program = state.find(call.args[0], ProgramObject)
    if program and call["param_name"] == CL.PROGRAM_BINARIES:
        for name in call.defines:
            binary = state.add(ProgramObject(name, "binary", None, program.source))
            binary.options, binary.built, binary.linkable = program.options, program.built, program.linkable


def _check_options(state: State, call: Call) -> str:
    options = call.text("options")
    if dangling := _DANGLING_OPTION.search(options):
        message = f"The options end in {dangling[1]} with nothing after it."
        remedy = f"Give {dangling[1]} its value, or drop it."
        state.invalid("bad-options", call, "options", message, _OPTION_ERRORS[call.name], remedy)
    if call["pfn_notify"] is None and call["user_data"] is not None:
        message = "user_data is given without a callback."
        state.invalid("invalid-value", call, "user_data", message, "CL_INVALID_VALUE")
    return options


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
        severity, error = Severity.UNDEFINED if is_sure else Severity.CAUTION, _SOURCE_ERRORS[call.name]
        owed = error if is_sure else None
        state.report(
            Finding(breach.rule, call.id, name, severity, breach.message, owed, breach.remedy, None, is_sure)
        )


def _check_loaded_options(state: State, call: Call, program: ProgramObject, options: str) -> None:
    if program.options is not None and not set(program.options.split()).issuperset(options.split()):
        message = f"{program.name} is built with options that its binary was not."
        state.caution("bad-options", call, program.name, message, "Pass the same options, or none.")


def _ask_about_build(state: State, call: Call) -> None:
    """The answer is not recorded, so an application that asks is taken to have waited."""
    if program := state.find(call.args[0], ProgramObject):
        program.is_building = False


def _build(state: State, call: Call) -> None:
    options, program = _check_options(state, call), state.find(call.args[0], ProgramObject)
    if program is None:
        return
    _check_headers(state, call, program, options)
    if program.is_loaded:
        _check_loaded_options(state, call, program, options)
    elif program.source:
        _check_source(state, call, program.name, program.source, options)
    if program.holders:
        message = f"{program.name} is built again while kernels made from it exist."
        remedy = "Release its kernels first."
        state.invalid("kernels-attached", call, program.name, message, "CL_INVALID_OPERATION", remedy)
    elif not all(launch.done for launch in program.launches.values()):
        message = f"{program.name} is built again while a launch may still hold one of its kernels."
        state.caution("kernels-attached", call, program.name, message, "Wait for the launch first.")
    if call.status:
        return
    program.is_building = call["pfn_notify"] is not None
    if call.name == "clBuildProgram":
        program.built = True
    else:
        program.linkable = True
    program.options = f"{program.options or ''} {options}"


def _link(state: State, call: Call) -> None:
    options = _check_options(state, call)
    found = [state.objects.get(name) for name in call.objects("input_programs")]
    inputs = [program for program in found if isinstance(program, ProgramObject)]
    for program in inputs:
        if not program.linkable:
            message = f"{program.name} has not been compiled."
            remedy = "Call clCompileProgram first."
            state.invalid("not-built", call, program.name, message, "CL_INVALID_OPERATION", remedy)
    result = _new_program(state, call)
    result.linkable = "-create-library" in options
    result.built = not (result.linkable or call.status)
    sources = tuple(program.source for program in inputs if program.source)
    if sources and len(sources) == len(found):
        result.source = linked(sources)
        result.options = " ".join(program.options or "" for program in inputs)
        # Only what no single part shows: calls that go round between them.
        if len(sources) > 1 and not any(source.breaches for source in sources):
            _check_source(state, call, "input_programs", result.source, result.options)


def _executable(state: State, call: Call) -> ProgramObject | None:
    program = state.find(call.args[0], ProgramObject)
    if program and program.kind == "program" and not program.built:
        message = f"{program.name} has not been built."
        remedy = "Call clBuildProgram first, also for a binary, and check its result."
        state.invalid("not-built", call, program.name, message, "CL_INVALID_PROGRAM_EXECUTABLE", remedy)
    elif program and program.is_building:
        message = f"The build of {program.name} was given a callback, and may not be over."
        state.caution("still-building", call, program.name, message, "Wait for the callback.")
    return program


def _new_kernel(state: State, call: Call, name: str, program: ProgramObject | None, function: str) -> None:
    signature = program.source.signature(function, program.options) if program and program.source else None
    kernel = state.add(Kernel(name, state.find(call.args[0], Object), signature))
    kernel.options = program.options if program and program.source else None


def _create_kernel(state: State, call: Call) -> None:
    program, function = _executable(state, call), call.text("kernel_name")
    if call["kernel_name"] is None:
        state.invalid("null-pointer", call, "kernel_name", "kernel_name is null.", "CL_INVALID_VALUE")
    elif program and program.built and program.source and function not in program.source.words:
        message, remedy = f"The source of {program.name} has no kernel of this name.", "Correct the name."
        if program.source.is_literal(program.options):
            state.invalid("unknown-kernel", call, program.name, message, "CL_INVALID_KERNEL_NAME", remedy)
        else:
            state.caution("unknown-kernel", call, program.name, message, remedy, "CL_INVALID_KERNEL_NAME")
    if call.returned:
        _new_kernel(state, call, call.returned, program, function)


def _create_kernels(state: State, call: Call) -> None:
    program = _executable(state, call)
    # The driver chooses their order, so only a single kernel has a known signature.
    function = program.source.only_kernel() if program and program.source and len(call.outs) == 1 else ""
    for name in filter(None, call.outs):
        _new_kernel(state, call, name, program, function)


def _clone_kernel(state: State, call: Call) -> None:
    original = state.find(call.args[0], Kernel)
    if original and call.returned:
        clone = state.add(Kernel(call.returned, original.parent, original.signature))
        clone.arguments, clone.declared = dict(original.arguments), original.declared
        clone.options = original.options


RULES: dict[str, Check] = {
    "host.file": lambda state, call: state.files.append(call),
    "clCreateProgramWithSource": _from_source,
    "clCreateProgramWithBinary": _from_binary,
    "clCreateProgramWithIL": _from_il,
    "clCreateProgramWithBuiltInKernels": _from_built_ins,
    "clGetProgramInfo": _query_program,
    "clGetProgramBuildInfo": _ask_about_build,
    "clBuildProgram": _build,
    "clCompileProgram": _build,
    "clLinkProgram": _link,
    "clCreateKernel": _create_kernel,
    "clCreateKernelsInProgram": _create_kernels,
    "clCloneKernel": _clone_kernel,
}
