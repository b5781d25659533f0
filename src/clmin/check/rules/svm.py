"""Allocating, freeing and migrating shared virtual memory."""

from clmin.api import error_lists as must
from clmin.api.constants import CL
from clmin.api.model import Effect, Kind
from clmin.check.model.objects import Context, Region
from clmin.check.model.order import Command
from clmin.check.model.state import State
from clmin.check.model.storage import Use
from clmin.check.rules.bounds import live_region
from clmin.check.rules.buffers import numbers
from clmin.check.rules.events import wait_for
from clmin.check.rules.handles import report_bad_pointer
from clmin.check.rules.loans import check_no_loans
from clmin.check.rules.properties import properties_of
from clmin.check.rules.races import check_host_use, record_use
from clmin.trace.model import Call
from clmin.trace.values import Memory, Ref, Value, Wild

_NOT_ALLOCATED = "{} is not an address that an allocation returned."
_FREE_THE_START = "Free the start of an SVM block."


def allocate(state: State, call: Call) -> None:
    properties_of(state, call)
    if call.returned:
        flags = call.number("flags") | CL.MEM_SVM_FINE_GRAIN_BUFFER * call.does(Effect.SHARES_WITH_HOST)
        block = state.add(Region(call.returned, "svm", call.number("size"), flags))
        block.context = state.find(call["context"], Context)
        block.is_hidden = call.does(Effect.HIDES_FROM_HOST)


def _block_to_free(state: State, call: Call, param: str, pointer: Value) -> Region | None:
    block = live_region(state, call, param, pointer) if isinstance(pointer, Ref) else None
    if block and block.kind == "svm" and pointer == Ref(block.name):
        return block
    if isinstance(pointer, Wild):
        report_bad_pointer(state, call, param, pointer)
    elif block or isinstance(pointer, Memory):
        state.undefined("bad-free", call, param, _NOT_ALLOCATED.format(param), _FREE_THE_START)
    return None


def _end(state: State, call: Call, block: Region, users: list[Use], is_sure: bool) -> None:
    """Frees the block. `users` are no sure race with the free, and may yet come after it."""
    check_no_loans(state, call, block)
    if use := max(users, key=lambda use: use.is_named, default=None):
        user, is_sure = use.command.call, is_sure and use.is_named
        message = f"{block.name} is freed while an earlier {user.name} may still use it."
        remedy = "Wait for the command first: the free does not."
        state.undefined("freed-svm", call, block.name, message, remedy, is_sure=is_sure, related=user.id)
    block.storage.freed_by = call.id


def _may_lack_svm(state: State) -> bool:
    return not any(call.returned for call in state.trace.calls if call.function.creates == "svm")


def free(state: State, call: Call) -> None:
    param = call.function.param_of(Kind.SVM)
    # Where no device has SVM, a free does nothing.
    if isinstance(call[param], Wild | Memory) and not call.in_flight and _may_lack_svm(state):
        state.caution("bad-free", call, param, _NOT_ALLOCATED.format(param), _FREE_THE_START)
        return
    block = _block_to_free(state, call, param, call[param])
    if block is None or call.status:
        return
    if call.does(Effect.WAITS_FOR_USERS):
        wait_for(state, call, [use.command for use in block.storage.uses])
    check_host_use(state, call, block.storage, 0, block.size, True, True)
    _end(
        state,
        call,
        block,
        [use for use in block.storage.uses if use.command.blockers or not use.certain],
        True,
    )


def enqueue_free(state: State, call: Call, command: Command | None) -> None:
    pointers = call["svm_pointers"]
    if callback := state.callbacks.get(name := call.object("pfn_free_func")):
        state.callbacks[name] = callback._replace(command=command)
    # The application's own function may free memory of any origin, or keep it.
    if not isinstance(pointers, tuple) or call["pfn_free_func"] is not None:
        return
    for pointer in pointers:
        block = _block_to_free(state, call, "svm_pointers", pointer)
        if block and command:
            held = [
                use for use in block.storage.uses if use.command.blockers and not command.follows(use.command)
            ]
            record_use(state, block.storage, Use(command, 0, block.size, True, True, True))
            # The host may yet let the command go first.
            _end(state, call, block, held, False)


def migrate(state: State, call: Call, command: Command | None) -> None:
    pointers, sizes = call["svm_pointers"], numbers(call["sizes"])
    for index, pointer in enumerate(pointers if isinstance(pointers, tuple) and pointers else (None,)):
        if pointer is None or isinstance(pointer, Wild):
            report_bad_pointer(state, call, "svm_pointers", pointer)
        elif sizes and sizes[index] and not _is_inside(state, pointer, sizes[index]):
            state.broken(must.INSIDE_BLOCK, call, "svm_pointers")
        elif isinstance(pointer, Ref):
            live_region(state, call, "svm_pointers", pointer)


def _is_inside(state: State, pointer: Value, size: int) -> bool:
    block = state.find(pointer, Region)
    return bool(
        block and block.kind == "svm" and isinstance(pointer, Ref) and pointer.offset + size <= block.size
    )
