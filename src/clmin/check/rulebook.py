"""Which rule models each function."""

from collections.abc import Mapping
from typing import TypeVar

from clmin.api.model import Effect, Function, Kind, Role
from clmin.check.model.state import Check
from clmin.check.rules import (
    arguments,
    buffers,
    command_buffers,
    contexts,
    events,
    flushes,
    images,
    kernels,
    launches,
    lifetimes,
    loans,
    maps,
    programs,
    svm,
    transfers,
)
from clmin.check.rules.commands import CommandRule, enqueue_rule

_Rule = TypeVar("_Rule")

# A key is one of the marks in `_first_for`, or several that must all hold. The first row that fits decides.
RULES: dict[object, Check] = {
    "makes context": contexts.create_context,
    "makes queue": contexts.create_queue,
    "makes sampler": contexts.create_sampler,
    "clGetCommandQueueInfo": contexts.ask_about_queue,
    Effect.TAKES_INITIAL_DATA: buffers.create_buffer,
    "clCreateSubBuffer": buffers.create_sub_buffer,
    "clCreatePipe": buffers.create_pipe,
    ("makes mem", "takes image_format"): images.create_image,
    "clGetMemObjectInfo": buffers.ask_about_mem,
    "clGetImageInfo": buffers.ask_about_kind,
    "clGetPipeInfo": buffers.ask_about_kind,
    "makes svm": svm.allocate,
    (Role.RELEASE, Kind.SVM): svm.free,
    Effect.TAKES_SOURCE: programs.from_source,
    "clCreateProgramWithBinary": programs.from_binary,
    "clCreateProgramWithIL": programs.from_il,
    "clCreateProgramWithBuiltInKernels": programs.from_built_ins,
    Role.BUILD: programs.build,
    "clLinkProgram": programs.link,
    "clGetProgramInfo": programs.query_program,
    "clGetProgramBuildInfo": programs.ask_about_build,
    "clCreateKernel": kernels.create_kernel,
    "clCreateKernelsInProgram": kernels.create_kernels,
    Effect.COPIES_ARGUMENTS: kernels.clone_kernel,
    "clGetKernelWorkGroupInfo": kernels.ask_about_groups,
    (Effect.SETS_ARGUMENT, Kind.SVM): arguments.set_svm_argument,
    Effect.SETS_ARGUMENT: arguments.set_argument,
    Effect.SETS_KERNEL_INFO: arguments.set_exec_info,
    (Role.QUERY, "takes arg_index"): arguments.ask_about_argument,
    "clCreateUserEvent": events.create_user_event,
    Effect.COMPLETES: events.set_user_event,
    Effect.TELLS_STATUS: events.poll,
    Effect.TELLS_TIMES: events.ask_times,
    "clWaitForEvents": events.wait_for_events,
    "clFinish": events.finish,
    "clSetCommandQueueProperty": events.set_queue_property,
    Effect.FLUSHES: flushes.flush_queue,
    "makes command_buffer": command_buffers.create,
    Effect.RECORDS: command_buffers.record,
    Effect.FINALIZES: command_buffers.finalize,
    Effect.RUNS_RECORDED: command_buffers.enqueue,
    Role.RETAIN: lifetimes.retain,
    Role.RELEASE: lifetimes.release,
    **dict.fromkeys(("host.write", "host.read", "host.expect"), maps.host_access),
    **dict.fromkeys(("host.exit", "host.teardown"), lifetimes.begin_exit),
    "host.file": programs.store_file,
    "host.free": loans.free,
    "host.free_in_transfer": loans.free_in_transfer,
}
# A command that has no row is a transfer, or does nothing to memory.
COMMAND_RULES: dict[object, CommandRule] = {
    Effect.LAUNCHES: launches.launch,
    (Effect.MAPS, Kind.SVM): maps.map_svm,
    Effect.MAPS: maps.map_object,
    "clEnqueueSVMUnmap": maps.unmap_svm,
    Effect.UNMAPS: maps.unmap_object,
    "clEnqueueSVMFree": svm.enqueue_free,
    "clEnqueueSVMMigrateMem": svm.migrate,
    "clEnqueueMigrateMemObjects": transfers.migrate,
}


def _first_for(function: Function, table: Mapping[object, _Rule]) -> _Rule | None:
    marks = {function.core_name, function.role, *function.effects, f"makes {function.creates}"}
    marks.update(mark for param in function.params for mark in (param.kind, f"takes {param.name}"))
    fitting = (key for key in table if marks.issuperset(key if isinstance(key, tuple) else [key]))
    return table.get(next(fitting, None))


def rule_for(function: Function) -> Check | None:
    if (rule := _first_for(function, RULES)) or function.role is not Role.ENQUEUE:
        return rule
    return enqueue_rule(function, _first_for(function, COMMAND_RULES) or transfers.transfer_rule(function))
