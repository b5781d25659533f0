"""Launching a kernel: its work sizes, and the memory that it can reach."""

import math
import re
from collections.abc import Callable
from functools import partial
from itertools import islice
from operator import mod
from typing import cast

from clmin.api import error_lists as must
from clmin.api.constants import CL
from clmin.check.model.objects import Kernel, Mem, ProgramObject, Queue, View
from clmin.check.model.order import Command
from clmin.check.model.state import State
from clmin.check.model.storage import Storage, Use
from clmin.check.rules.arguments import report_against_signature
from clmin.check.rules.handles import check_released
from clmin.check.rules.loans import check_loan
from clmin.check.rules.races import check_filled, check_not_mapped, record_use
from clmin.check.source import Signature
from clmin.trace.model import Call

# How many blocks are followed through stored pointers at each launch.
_BLOCKS_FOLLOWED = 256
_NON_UNIFORM_GROUPS = re.compile(r"-cl-std=CL(2|3|C)", re.IGNORECASE)
_UNIFORM_GROUPS, _ARMS_NON_UNIFORM_GROUPS = (
    "-cl-uniform-work-group-size",
    "-cl-arm-non-uniform-work-group-size",
)
_READ_ONLY, _WRITE_ONLY = CL.MEM_READ_ONLY, CL.MEM_WRITE_ONLY


def launch(state: State, call: Call, command: Command | None) -> None:
    if touch := prepare(state, call):
        touch(command)


def prepare(state: State, call: Call) -> Callable[[Command | None], None] | None:
    """Checks the launch, and returns what applies it with the arguments that the kernel has now."""
    kernel = state.find(call.args[1], Kernel)
    if "work_dim" in call.function.index:
        _check_work_sizes(state, call, kernel)
    if kernel is None:
        return None
    if kernel.signature and kernel.signature.required_size:
        _check_required_size(state, call, kernel.signature.required_size)
    if kernel.signature and kernel.signature.exclusive:
        _check_aliases(state, call, kernel, kernel.signature)
    if not (kernel.signature and kernel.signature.sure):
        state.skip(call, must.ALL_SET, must.GROUP_SIZE)
    declarations = kernel.signature.arguments if kernel.signature else ()
    for index in range(len(declarations)):
        if index not in kernel.arguments:
            report_against_signature(state, must.ALL_SET, call, kernel, index, "has not been set")
    accesses: list[tuple[View, bool, bool]] = []
    for index, objects in kernel.arguments.items():
        declared = declarations[index] if index < len(declarations) else None
        for found in objects:
            if not found.count:
                check_released(state, call, found, "released-argument")
            elif isinstance(found, View):
                if declared and declared.takes == "mem":
                    accesses.append((found, declared.reads, declared.writes))
                else:
                    accesses.append((found, True, True))
    for blocks in kernel.declared.values():
        accesses += [(block, True, True) for block in blocks]
    return partial(_touch, state, call, kernel, accesses)


def _check_aliases(state: State, call: Call, kernel: Kernel, signature: Signature) -> None:
    declared = signature.arguments
    views = {
        index: objects[0]
        for index, objects in kernel.arguments.items()
        if index < len(declared) and objects and isinstance(objects[0], Mem)
    }
    if len({view.storage for view in views.values()}) == len(views):
        return
    for index in views.keys() & signature.exclusive:
        one = views[index]
        for position, other in views.items():
            overlaps = one.start < other.start + other.size and other.start < one.start + one.size
            writes = declared[index].writes or declared[position].writes
            if position != index and one.storage is other.storage and overlaps and writes:
                message = f"{kernel.name} gets {one.storage.name} twice, once as image or restrict."
                state.caution("aliased-arguments", call, one.storage.name, message, "Pass separate objects.")


def _touch(
    state: State, call: Call, kernel: Kernel, accesses: list[tuple[View, bool, bool]], command: Command | None
) -> None:
    has_links = False
    # Reads come first: a buffer that is passed twice does not fill itself.
    for view, reads, _ in accesses:
        storage = view.storage
        if storage.freed_by is not None:
            _report_freed(state, call, storage, True, "is given")
        elif reads and command and not view.flags & _WRITE_ONLY:
            check_filled(state, call, storage, view.start, view.start + view.size)
        if storage.targets:
            has_links = True
    if command:
        if isinstance(kernel.parent, ProgramObject):
            kernel.parent.launches[command.queue] = command
        for view, _, writes in accesses:
            storage, writes = view.storage, writes and not view.flags & _READ_ONLY
            use = Use(command, view.start, view.start + view.size, writes, True, False)
            if storage.mappings and not view.flags & CL.MEM_SVM_FINE_GRAIN_BUFFER:
                check_not_mapped(state, view, use)
            if view.loan:
                check_loan(state, call, view.loan, writes)
            record_use(state, storage, use)
            if writes:
                storage.fill(use.start, use.end)
    if has_links:
        _follow_links(state, call, command, kernel, [view.storage for view, _, _ in accesses])


def _follow_links(
    state: State, call: Call, command: Command | None, kernel: Kernel, given: list[Storage]
) -> None:
    seen = set(given)
    pending = [storage for storage in given if storage.freed_by is None]
    budget = _BLOCKS_FOLLOWED
    while pending and budget > 0:
        for block in islice(pending.pop().targets or (), budget):
            budget -= 1
            if block in seen:
                continue
            seen.add(block)
            if not kernel.indirect:
                message = f"{kernel.name} can reach {block.name}, which clSetKernelExecInfo did not list."
                state.caution(
                    "undeclared-svm",
                    call,
                    block.name,
                    message,
                    "If the kernel uses it, list it with clSetKernelExecInfo.",
                )
            if block.freed_by is not None:
                # The kernel need not follow the pointer.
                _report_freed(state, call, block, False, "can follow a stored pointer to")
                continue
            pending.append(block)
            if command:
                check_filled(state, call, block, 0, block.size)
                record_use(state, block, Use(command, 0, block.size, True, True, False, is_named=False))


def _report_freed(state: State, call: Call, block: Storage, is_sure: bool, how: str) -> None:
    message = f"The kernel {how} {block.name}, which has been freed."
    remedy = "Free the block only after its last use, and clear the pointers to it."
    state.undefined("freed-svm", call, block.name, message, remedy, is_sure=is_sure, related=block.freed_by)


def _check_required_size(state: State, call: Call, required: tuple[int, ...]) -> None:
    group = call["local_work_size"] if "local_work_size" in call.function.index else (1,)
    remedy = f"Pass {required} as the local size."
    if group is None:
        message = "The local size is null despite reqd_work_group_size, which older versions refuse."
        state.broken(must.GROUP_SIZE, call, "local_work_size", message, remedy, is_sure=False)
    elif isinstance(group, tuple) and (*group, 1, 1)[:3] != required:
        message = "The local size is not the kernel's reqd_work_group_size."
        state.broken(must.GROUP_SIZE, call, "local_work_size", message, remedy)


def _check_work_sizes(state: State, call: Call, kernel: Kernel | None) -> None:
    whole, group = call.args[4:6]
    if call.args[2] in (1, 2, 3) and not (isinstance(whole, tuple) and all(whole)):
        message, remedy = (
            "The global size is null or 0, which is an error before OpenCL 2.1.",
            "Leave the launch out when there is no work.",
        )
        if state.facts.oldest >= 210:
            state.caution("empty-transfer", call, "global_work_size", "The global size is null or 0.", remedy)
        else:
            state.broken(
                must.HAS_WORK, call, "global_work_size", message, remedy, is_sure=0 < state.facts.newest < 210
            )
    if not isinstance(group, tuple) or not isinstance(whole, tuple):
        return
    sizes = cast(tuple[int, ...], group)
    queue = state.find(call.args[0], Queue)
    description = state.trace.descriptions.get(queue.device) if queue else None
    limit = description.max_work_group_size if description else None
    items = math.prod(sizes)
    if not items or (limit and items > limit):
        message = f"A work-group of {items} items is empty, or more than the device allows."
        state.broken(
            must.GROUP_SIZE,
            call,
            "local_work_size",
            message,
            "Pass a local size from 1 to CL_KERNEL_WORK_GROUP_SIZE, or null.",
        )
    elif any(map(mod, whole, sizes)):
        options = kernel.options if kernel else None
        message, remedy = (
            "The local size does not divide the global size.",
            "Round the global size up to a multiple of it, or pass null as the local size.",
        )
        if options is None or _ARMS_NON_UNIFORM_GROUPS not in options:
            is_sure = options is not None and not _NON_UNIFORM_GROUPS.search(options)
            is_sure |= _UNIFORM_GROUPS in (options or "")
            state.broken(must.GROUP_SIZE, call, "local_work_size", message, remedy, is_sure=is_sure)
