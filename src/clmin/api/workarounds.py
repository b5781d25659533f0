"""All that a workaround file can say. The C that reads and applies one is generated from these classes."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Annotated, Any, NamedTuple

from clmin.api.model import Effect, Function, Param, Role

ANY = "*"
LARGE_STACK_MEBIBYTES = 64
FILE_VARIABLE, VERBOSE_VARIABLE = "CLMIN_WORKAROUND", "CLMIN_WORKAROUND_VERBOSE"
# For each rule of `api.extents` that can reach into a buffer, which operand says where it starts.
_START = {"span": 0, "rect": 0, "packed": 2}


class Key(NamedTuple):
    meaning: str
    suits: Callable[[Function], object] | None = None  # where the value names functions: those that it may
    within: tuple[int, int] = (0, 1 << 30)  # for a number


def buffer_starts(function: Function) -> list[tuple[Param, Param]]:
    """Returns each buffer that the function reaches into, with the parameter that says where."""
    return [
        (param, function.param(param.extent.operands[_START[param.extent.rule]]))
        for param in function.params
        if param.of == "mem" and param.extent and param.extent.rule in _START
        if Effect.MAPS not in function.effects
    ]


def _enqueues(function: Function) -> bool:
    return function.role is Role.ENQUEUE and "command_queue" in function.index


def releases(function: Function) -> bool:
    return function.role is Role.RELEASE and function.returns == "cl_int"


_Names = tuple[str, ...]


@dataclass(frozen=True)
class ProgramRule:
    containing: Annotated[str, Key("Only programs whose source has this text.")] = ""
    add_options: Annotated[str, Key("Put before their build options.")] = ""
    drop_options: Annotated[_Names, Key("Taken out of their build options, each with its value.")] = ()
    unquote_includes: Annotated[bool, Key("A path of -I that has no space loses its quotes.")] = False
    insert: Annotated[str, Key("Put into the source, wherever `before` is.")] = ""
    replacing: Annotated[str, Key("What `insert` takes the place of, just ahead of `before`.")] = ""
    before: Annotated[str, Key("The text of the source that follows `insert`.")] = ""


@dataclass(frozen=True)
class AnswerRule:
    """Hands the application what another driver answered, in place of what its own does."""

    function: Annotated[str, Key("Of the call.", bool)]
    occurrence: Annotated[int, Key("Which call of that function, counting from 1.")]
    status: Annotated[int, Key("What the driver returns.", within=(-(1 << 31), 1 << 30))] = 0
    new_status: Annotated[int, Key("What the application gets.", within=(-(1 << 31), 1 << 30))] = 0
    data: Annotated[str, Key("A file of what the driver gives, and then of what the application gets.")] = ""


@dataclass(frozen=True)
class Rules:
    platform: Annotated[str, Key("The driver's CL_PLATFORM_NAME. A * stands for any text.")] = ANY
    versions: Annotated[_Names, Key("Its CL_DRIVER_VERSIONs. On any other, this file does nothing.")] = (ANY,)
    finish_after: Annotated[_Names, Key("clFinish follows each call of these.", _enqueues)] = ()
    blocking: Annotated[_Names, Key("These are made to block.", lambda function: function.blocking)] = ()
    in_order: Annotated[bool, Key("Every queue on the host runs its commands in order.")] = False
    one_lock: Annotated[bool, Key("Only one thread at a time is in a call.")] = False
    release_after_callback: Annotated[
        _Names, Key("Called in a callback, these wait for the end of a call outside one.", releases)
    ] = ()
    release_after_wait: Annotated[_Names, Key("These are put off until a wait has ended.", releases)] = ()
    never_release: Annotated[_Names, Key("These do nothing, so their objects leak.", releases)] = ()
    parent_buffers: Annotated[
        _Names, Key("These get the parent buffer and an offset, in place of a sub-buffer.", buffer_starts)
    ] = ()
    copy_for_maps: Annotated[bool, Key("A map of a buffer becomes a read, and its unmap a write.")] = False
    largest_group: Annotated[int, Key("No work-group has more items.", within=(1, 1 << 20))] = 0
    source_for_binaries: Annotated[
        bool, Key("A binary that this process built is replaced by its source.")
    ] = False
    large_stack: Annotated[
        _Names, Key(f"These run on a thread with a stack of {LARGE_STACK_MEBIBYTES} MiB.", bool)
    ] = ()
    stack_mebibytes: Annotated[
        int, Key("The stack of the main thread, and of those that the driver starts.", within=(1, 1 << 11))
    ] = 0
    c_locale: Annotated[bool, Key("Calls are made in the C locale.")] = False
    no_traps: Annotated[bool, Key("Calls are made with floating-point traps off.")] = False
    drop_at_exit: Annotated[bool, Key("Calls in exit handlers and destructors are not made.")] = False
    keep_loaded: Annotated[bool, Key("The OpenCL library is never unloaded.")] = False
    unset: Annotated[_Names, Key("Variables that are removed before the driver starts.")] = ()
    any_device: Annotated[bool, Key("Whatever type of device is asked for, any is found.")] = False
    call_counts: Annotated[str, Key("A file in which the calls of each function are counted.")] = ""
    environment: Annotated[
        tuple[tuple[str, str], ...], Key("Set before the driver starts. A leading ~/ is the user's home.")
    ] = ()
    program: Annotated[tuple[ProgramRule, ...], Key("A change to programs.")] = ()
    answer: Annotated[tuple[AnswerRule, ...], Key("An answer that is replaced.")] = ()


def keys_of(table: type) -> list[tuple[str, Any, Key]]:
    """Returns the name, the type and the description of each key."""
    return [(each.name, each.type.__origin__, each.type.__metadata__[0]) for each in fields(table)]  # type: ignore[union-attr]
