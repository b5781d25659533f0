"""Every function that clmin records and replays. CONTRIBUTING.md says how to add one."""

from collections.abc import Iterator
from dataclasses import replace

from clmin.api import host
from clmin.api import parameters as p
from clmin.api.model import HANDLE_TYPES, Access, Addition, Effect, Function, Kind, Param, Role

READ, WRITE = Access.READ, Access.WRITE
_Params = Param | p.Params | Effect


def _plain(role: Role, name: str, *params: _Params, since: int = 100, note: str = "") -> Function:
    """Effects may stand anywhere among the parameters."""
    items = [one for item in params for one in (item if isinstance(item, tuple) else (item,))]
    effects = frozenset(item for item in items if isinstance(item, Effect))
    flat = tuple(item for item in items if isinstance(item, Param))
    return Function(name, role, flat, version=since, note=note, effects=effects)


def _create(kind: str, name: str, *params: _Params, since: int = 100, note: str = "") -> Function:
    plain = _plain(Role.CREATE, name, *params, p.ERRCODE, since=since, note=note)
    return replace(plain, returns=HANDLE_TYPES.get(kind, "void *"), creates=kind)


def _info(name: str, group: str, *subject: _Params, since: int = 100) -> Function:
    return _plain(Role.QUERY, name, *subject, p.number(group, "param_name"), p.ANSWER, since=since)


def _enqueue(name: str, *params: _Params, since: int = 100, note: str = "") -> Function:
    plain = _plain(
        Role.ENQUEUE, "clEnqueue" + name, p.QUEUE, *params, p.WAIT_LIST, p.NEW_EVENT, since=since, note=note
    )
    return replace(plain, blocking=next((name for name in plain.index if name.startswith("blocking")), ""))


def _map(name: str, *params: _Params, note: str) -> Function:
    command = _enqueue(name, Effect.MAPS, *params, note=note)
    return replace(command, params=(*command.params, p.ERRCODE), returns="void *", creates="map")


def _extension(name: str, *functions: Function) -> Iterator[Function]:
    return (replace(function, extension=name) for function in functions)


def _twin(extension: str, name: str, among: list[Function]) -> Iterator[Function]:
    core = next(function for function in among if function.name == name)
    suffix = extension.split("_")[1].upper()
    return _extension(extension, replace(core, name=name + suffix, twin_of=name))


def _like(counterpart: str, function: Function) -> Function:
    return replace(function, counterpart=counterpart)


def _recorded(name: str, among: list[Function], has_always_had_properties: bool = False) -> Function:
    """The form in which a command buffer takes the command with that name."""
    core = next(function for function in among if function.name == "clEnqueue" + name)
    own = tuple(param for param in core.params[1:-3] if param.name != core.blocking)
    params = (p.COMMAND_BUFFER, p.QUEUE, p.properties("cl_properties"), *own, *p.SYNC_POINTS)
    return Function(
        f"clCommand{name}KHR",
        Role.CHANGE,
        (*params, p.out("cl_mutable_command_khr", "mutable_handle")),
        effects=core.effects | {Effect.RECORDS},
        counterpart=core.name,
        addition=None if has_always_had_properties else Addition("properties", (0, 9, 5)),
        note="note_recorded(call, command_buffer)",
    )


def _allocate_usm(place: str, *params: _Params) -> Function:
    is_hidden = Effect.HIDES_FROM_HOST in params
    note = f"note_svm(call, result, size, {0 if is_hidden else 'CL_MEM_SVM_FINE_GRAIN_BUFFER'})"
    rest = (_MEM_PROPERTIES, p.SIZE, p.uint("alignment"))
    return _like("clSVMAlloc", _create("svm", f"cl{place}MemAllocINTEL", p.CONTEXT, *params, rest, note=note))


def _free_usm(name: str, *effects: Effect) -> Function:
    free = _plain(Role.RELEASE, name, p.CONTEXT, p.svm("ptr"), *effects, note="note_svm_free(1, &ptr)")
    return _like("clSVMFree", free)


def _counted(noun: str, handle: Param, since: int = 100) -> Iterator[Function]:
    yield _plain(Role.RETAIN, f"clRetain{noun}", handle, since=since, note=f"note_retain({handle.name})")
    yield _plain(Role.RELEASE, f"clRelease{noun}", handle, since=since, note=f"note_release({handle.name})")


def _blocking(verb: str) -> Param:
    return p.number("cl_bool", f"blocking_{verb}")


def _host_ptr(reach: str) -> Param:
    return p.host("host_ptr", READ, reach, "void *")


def _rect_transfer(verb: str, on_buffer: Access, on_host: Access) -> Function:
    return _enqueue(
        f"{verb.title()}BufferRect",
        p.mem("buffer", on_buffer, "rect buffer_origin region buffer_row_pitch buffer_slice_pitch"),
        _blocking(verb),
        p.triples("buffer_origin host_origin region"),
        p.sizes("buffer_row_pitch buffer_slice_pitch host_row_pitch host_slice_pitch"),
        p.host("ptr", on_host, "rect host_origin region host_row_pitch host_slice_pitch"),
        since=110,
    )


def _image_transfer(verb: str, on_image: Access, on_host: Access, pitches: str) -> Function:
    return _enqueue(
        f"{verb.title()}Image",
        p.mem("image", on_image, "box origin region"),
        _blocking(verb),
        p.triples("origin region"),
        p.sizes(pitches),
        p.host("ptr", on_host, f"pixels image region {pitches}"),
    )


_DEVICE_TYPE = p.number("cl_device_type", "device_type")
_CONTEXT_PROPERTIES = p.properties("cl_context_properties")
_MEM_PROPERTIES = p.properties("cl_mem_properties")
_QUEUE_FLAGS = p.number("cl_command_queue_properties", "properties")
_IMAGE = (p.MEM_FLAGS, p.IMAGE_FORMAT, p.struct("cl_image_desc", "image_desc"))
_IMAGE_HOST_PTR = _host_ptr("image image_format image_desc")
_NEW_IMAGE = "note_image(result, image_format, image_desc)"
_NEW_OLD_IMAGE = "note_image(result, image_format, NULL)"
_OPTIONS = p.string("options")
_MAP_FLAGS = p.number("cl_map_flags", "map_flags")
_MIGRATION = p.number("cl_mem_migration_flags", "flags")
_PATTERN = (p.host("pattern", READ, "bytes pattern_size"), *p.sizes("pattern_size"))

# fmt: off
_DISCOVERY = [
    _plain(Role.QUERY, "clGetPlatformIDs", Effect.FINDS_PLATFORMS,
           p.out_handles("platform", "num_entries", "platforms", "num_platforms")),
    _info("clGetPlatformInfo", "cl_platform_info", p.PLATFORM),
    _plain(Role.QUERY, "clGetDeviceIDs", Effect.FINDS_DEVICES, p.PLATFORM, _DEVICE_TYPE,
           p.out_handles("device", "num_entries", "devices", "num_devices")),
    _info("clGetDeviceInfo", "cl_device_info", p.DEVICE),
    _plain(Role.CREATE, "clCreateSubDevices", p.handle("device", "in_device"),
           p.properties("cl_device_partition_property"),
           p.out_handles("device", "num_devices", "out_devices", "num_devices_ret"), since=120),
    *_counted("Device", p.DEVICE, since=120),
    _plain(Role.QUERY, "clGetDeviceAndHostTimer", p.DEVICE, p.out("cl_ulong", "device_timestamp"),
           p.out("cl_ulong", "host_timestamp"), since=210),
    _plain(Role.QUERY, "clGetHostTimer", p.DEVICE, p.out("cl_ulong", "host_timestamp"), since=210),
    Function("clGetExtensionFunctionAddress", Role.QUERY, (p.string("func_name"),), "void *",
             note="result = stand_in_for(func_name, result)"),
    Function("clGetExtensionFunctionAddressForPlatform", Role.QUERY, (p.PLATFORM, p.string("func_name")),
             "void *", version=120, note="result = stand_in_for(func_name, result)"),
]

_CONTEXTS_AND_QUEUES = [
    _create("context", "clCreateContext", _CONTEXT_PROPERTIES, p.handles("device", "num_devices", "devices"),
            p.callback("error")),
    _create("context", "clCreateContextFromType", _CONTEXT_PROPERTIES, _DEVICE_TYPE, p.callback("error")),
    *_counted("Context", p.CONTEXT),
    _info("clGetContextInfo", "cl_context_info", p.CONTEXT),
    _plain(Role.CHANGE, "clSetContextDestructorCallback", p.CONTEXT, p.callback("context"), since=300),
    _create("queue", "clCreateCommandQueue", p.CONTEXT, p.DEVICE, _QUEUE_FLAGS),
    _create("queue", "clCreateCommandQueueWithProperties", p.CONTEXT, p.DEVICE,
            p.properties("cl_queue_properties"), since=200),
    *_counted("CommandQueue", p.QUEUE),
    _info("clGetCommandQueueInfo", "cl_command_queue_info", p.QUEUE),
    replace(_plain(Role.CHANGE, "clSetCommandQueueProperty", p.QUEUE, _QUEUE_FLAGS,
                   p.number("cl_bool", "enable"), p.out("cl_command_queue_properties", "old_properties")),
            removed=110),
    _plain(Role.CHANGE, "clSetDefaultDeviceCommandQueue", p.CONTEXT, p.DEVICE, p.QUEUE, since=210),
    _plain(Role.CHANGE, "clFlush", Effect.FLUSHES, p.QUEUE),
    _plain(Role.WAIT, "clFinish", p.QUEUE, note="call->waited = true"),
]

_MEMORY = [
    _create("mem", "clCreateBuffer", Effect.TAKES_INITIAL_DATA, p.CONTEXT, p.MEM_FLAGS, p.SIZE,
            _host_ptr("bytes size")),
    _create("mem", "clCreateBufferWithProperties", Effect.TAKES_INITIAL_DATA, p.CONTEXT, _MEM_PROPERTIES,
            p.MEM_FLAGS, p.SIZE, _host_ptr("bytes size"), since=300, note="note_size(result, size)"),
    _create("mem", "clCreateSubBuffer", p.mem("buffer"), p.MEM_FLAGS,
            p.number("cl_buffer_create_type", "buffer_create_type"),
            p.struct("cl_buffer_region", "buffer_create_info", "const void *"), since=110,
            note="note_sub_buffer(result, buffer, buffer_create_info)"),
    _create("mem", "clCreateImage", p.CONTEXT, _IMAGE, _IMAGE_HOST_PTR, since=120, note=_NEW_IMAGE),
    _create("mem", "clCreateImageWithProperties", p.CONTEXT, _MEM_PROPERTIES, _IMAGE, _IMAGE_HOST_PTR,
            since=300, note=_NEW_IMAGE),
    _create("mem", "clCreateImage2D", p.CONTEXT, p.MEM_FLAGS, p.IMAGE_FORMAT,
            p.sizes("image_width image_height image_row_pitch"),
            _host_ptr("image2d image_format image_width image_height image_row_pitch"), note=_NEW_OLD_IMAGE),
    _create("mem", "clCreateImage3D", p.CONTEXT, p.MEM_FLAGS, p.IMAGE_FORMAT,
            p.sizes("image_width image_height image_depth image_row_pitch image_slice_pitch"),
            _host_ptr("image3d image_format image_width image_height image_depth image_row_pitch "
                      "image_slice_pitch"), note=_NEW_OLD_IMAGE),
    _create("mem", "clCreatePipe", p.CONTEXT, p.MEM_FLAGS, p.uint("pipe_packet_size"),
            p.uint("pipe_max_packets"), p.properties("cl_pipe_properties"), since=200),
    *_counted("MemObject", p.mem("memobj")),
    _plain(Role.QUERY, "clGetSupportedImageFormats", p.CONTEXT, p.MEM_FLAGS,
           p.number("cl_mem_object_type", "image_type"), p.uint("num_entries"),
           p.out("cl_image_format", "image_formats", "num_entries"), p.out("cl_uint", "num_image_formats")),
    _info("clGetMemObjectInfo", "cl_mem_info", p.mem("memobj")),
    _info("clGetImageInfo", "cl_image_info", p.mem("image")),
    _info("clGetPipeInfo", "cl_pipe_info", p.mem("pipe"), since=200),
    _plain(Role.CHANGE, "clSetMemObjectDestructorCallback", p.mem("memobj"), p.callback("mem"), since=110),
    Function("clSVMAlloc", Role.CREATE,
             (p.CONTEXT, p.number("cl_svm_mem_flags", "flags"), p.SIZE, p.uint("alignment")), "void *", "svm",
             version=200, note="note_svm(call, result, size, flags)"),
    Function("clSVMFree", Role.RELEASE, (p.CONTEXT, p.svm("svm_pointer")), "void", version=200,
             note="note_svm_free(1, &svm_pointer)"),
    _create("sampler", "clCreateSampler", p.CONTEXT, p.number("cl_bool", "normalized_coords"),
            p.number("cl_addressing_mode", "addressing_mode"), p.number("cl_filter_mode", "filter_mode")),
    _create("sampler", "clCreateSamplerWithProperties", p.CONTEXT,
            p.properties("cl_sampler_properties", "sampler_properties"), since=200),
    *_counted("Sampler", p.handle("sampler")),
    _info("clGetSamplerInfo", "cl_sampler_info", p.handle("sampler")),
]

_PROGRAMS = [
    _create("program", "clCreateProgramWithSource", Effect.TAKES_SOURCE, p.CONTEXT, p.uint("count"),
            p.strings("strings", "count"), p.lengths("strings", "count"),
            note="note_source(result, count, strings, lengths)"),
    _create("program", "clCreateProgramWithBinary", Effect.TAKES_CODE, p.CONTEXT, p.DEVICE_LIST,
            p.lengths("binaries", "num_devices"),
            Param("binaries", "const unsigned char **", Kind.BINARIES, count="num_devices"),
            p.out("cl_int", "binary_status", "num_devices")),
    _create("program", "clCreateProgramWithBuiltInKernels", p.CONTEXT, p.DEVICE_LIST,
            p.string("kernel_names"), since=120),
    _create("program", "clCreateProgramWithIL", Effect.TAKES_CODE, p.CONTEXT,
            p.host("il", READ, "bytes length"), p.sizes("length"), since=210),
    *_counted("Program", p.PROGRAM),
    _plain(Role.BUILD, "clBuildProgram", Effect.COMPILES, p.PROGRAM, p.DEVICE_LIST, _OPTIONS,
           p.callback("program")),
    _plain(Role.BUILD, "clCompileProgram", Effect.COMPILES, p.PROGRAM, p.DEVICE_LIST, _OPTIONS,
           p.handles("program", "num_input_headers", "input_headers"),
           p.strings("header_include_names", "num_input_headers"), p.callback("program"), since=120),
    _create("program", "clLinkProgram", Effect.COMPILES, Effect.NEEDS_BUILD, p.CONTEXT, p.DEVICE_LIST,
            _OPTIONS,
            p.handles("program", "num_input_programs", "input_programs"), p.callback("program"), since=120),
    _plain(Role.CHANGE, "clSetProgramReleaseCallback", p.PROGRAM, p.callback("program"), since=220),
    _plain(Role.CHANGE, "clSetProgramSpecializationConstant", p.PROGRAM, p.uint("spec_id"),
           p.sizes("spec_size"), p.host("spec_value", READ, "bytes spec_size"), since=220),
    _plain(Role.CHANGE, "clUnloadCompiler"),
    _plain(Role.CHANGE, "clUnloadPlatformCompiler", p.PLATFORM, since=120),
    _info("clGetProgramInfo", "cl_program_info", Effect.NEEDS_BUILD, Effect.RETURNS_CODE, p.PROGRAM),
    _info("clGetProgramBuildInfo", "cl_program_build_info", p.PROGRAM, p.DEVICE),
]

_KERNELS = [
    _create("kernel", "clCreateKernel", Effect.NEEDS_BUILD, Effect.MAKES_KERNELS, p.PROGRAM,
            p.string("kernel_name")),
    _plain(Role.CREATE, "clCreateKernelsInProgram", Effect.NEEDS_BUILD, Effect.MAKES_KERNELS, p.PROGRAM,
           p.out_handles("kernel", "num_kernels", "kernels", "num_kernels_ret")),
    _create("kernel", "clCloneKernel", Effect.COPIES_ARGUMENTS, p.handle("kernel", "source_kernel"),
            since=210,
            note="note_clone(result, source_kernel)"),
    *_counted("Kernel", p.KERNEL),
    _plain(Role.CHANGE, "clSetKernelArg", Effect.SETS_ARGUMENT, p.KERNEL, p.uint("arg_index"),
           p.sizes("arg_size"),
           Param("arg_value", "const void *", Kind.KERNEL_ARG, extent=p.extent("bytes arg_size")),
           note="note_argument(call, kernel, arg_index)"),
    _plain(Role.CHANGE, "clSetKernelArgSVMPointer", Effect.SETS_ARGUMENT, p.KERNEL, p.uint("arg_index"),
           p.svm("arg_value", ctype="const void *"), since=200,
           note="note_argument(call, kernel, arg_index)"),
    _plain(Role.CHANGE, "clSetKernelExecInfo", Effect.SETS_KERNEL_INFO, p.KERNEL,
           p.number("cl_kernel_exec_info", "param_name"), p.sizes("param_value_size"),
           p.host("param_value", READ, "bytes param_value_size"), since=200),
    _info("clGetKernelInfo", "cl_kernel_info", p.KERNEL),
    _info("clGetKernelArgInfo", "cl_kernel_arg_info", p.KERNEL, p.uint("arg_index"), since=120),
    _info("clGetKernelWorkGroupInfo", "cl_kernel_work_group_info", p.KERNEL, p.DEVICE),
    _plain(Role.QUERY, "clGetKernelSubGroupInfo", p.KERNEL, p.DEVICE,
           p.number("cl_kernel_sub_group_info", "param_name"), p.sizes("input_value_size"),
           p.host("input_value", READ, "bytes input_value_size"), p.ANSWER, since=210),
    _plain(Role.QUERY, "clGetKernelSuggestedLocalWorkSize", Effect.NEEDS_ARGUMENTS, p.QUEUE, p.KERNEL,
           p.uint("work_dim"), p.triples("global_work_offset global_work_size", "work_dim"),
           p.out("size_t", "suggested_local_work_size", "work_dim"), since=310),
]

_EVENTS = [
    _plain(Role.WAIT, "clWaitForEvents", p.EVENT_LIST,
           note="call->waited = true; call->waited_events = event_list; "
                "call->waited_event_count = num_events"),
    _create("event", "clCreateUserEvent", p.CONTEXT, since=110),
    *_counted("Event", p.EVENT),
    _plain(Role.CHANGE, "clSetUserEventStatus", Effect.COMPLETES, p.EVENT,
           p.number("cl_int", "execution_status", "execution_status"), since=110),
    _plain(Role.CHANGE, "clSetEventCallback", p.EVENT,
           p.number("cl_int", "command_exec_callback_type", "execution_status"), p.callback("event"),
           since=110),
    _info("clGetEventInfo", "cl_event_info", Effect.TELLS_STATUS, p.EVENT),
    replace(_info("clGetEventProfilingInfo", "cl_profiling_info", Effect.TELLS_TIMES, p.EVENT),
            note="end_short_loans()"),
]

_COMMANDS = [
    _enqueue("ReadBuffer", p.mem("buffer", READ, "span offset size"), _blocking("read"),
             p.sizes("offset size"), p.host("ptr", WRITE, "bytes size")),
    _enqueue("WriteBuffer", p.mem("buffer", WRITE, "span offset size"), _blocking("write"),
             p.sizes("offset size"), p.host("ptr", READ, "bytes size")),
    _rect_transfer("read", READ, WRITE),
    _rect_transfer("write", WRITE, READ),
    _enqueue("FillBuffer", p.mem("buffer", WRITE, "span offset size"), _PATTERN, p.sizes("offset size"),
             since=120),
    _enqueue("CopyBuffer", p.mem("src_buffer", READ, "span src_offset size"),
             p.mem("dst_buffer", WRITE, "span dst_offset size"), p.sizes("src_offset dst_offset size")),
    _enqueue("CopyBufferRect",
             p.mem("src_buffer", READ, "rect src_origin region src_row_pitch src_slice_pitch"),
             p.mem("dst_buffer", WRITE, "rect dst_origin region dst_row_pitch dst_slice_pitch"),
             p.triples("src_origin dst_origin region"),
             p.sizes("src_row_pitch src_slice_pitch dst_row_pitch dst_slice_pitch"), since=110),
    _image_transfer("read", READ, WRITE, "row_pitch slice_pitch"),
    _image_transfer("write", WRITE, READ, "input_row_pitch input_slice_pitch"),
    _enqueue("FillImage", p.mem("image", WRITE, "box origin region"),
             p.host("fill_color", READ, "color image"), p.triples("origin region"), since=120),
    _enqueue("CopyImage", p.mem("src_image", READ, "box src_origin region"),
             p.mem("dst_image", WRITE, "box dst_origin region"), p.triples("src_origin dst_origin region")),
    _enqueue("CopyImageToBuffer", p.mem("src_image", READ, "box src_origin region"),
             p.mem("dst_buffer", WRITE, "packed src_image region dst_offset"), p.triples("src_origin region"),
             p.sizes("dst_offset")),
    _enqueue("CopyBufferToImage", p.mem("src_buffer", READ, "packed dst_image region src_offset"),
             p.mem("dst_image", WRITE, "box dst_origin region"), p.sizes("src_offset"),
             p.triples("dst_origin region")),
    _map("MapBuffer", p.mem("buffer", READ, "span offset size"), _blocking("map"), _MAP_FLAGS,
         p.sizes("offset size"), note="note_map(call, buffer, result, offset, size, map_flags)"),
    _map("MapImage", p.mem("image", READ, "box origin region"), _blocking("map"), _MAP_FLAGS,
         p.triples("origin region"), p.out("size_t", "image_row_pitch"), p.out("size_t", "image_slice_pitch"),
         note="note_map_image(call, image, result, region, image_row_pitch, image_slice_pitch, map_flags)"),
    _enqueue("UnmapMemObject", Effect.UNMAPS, p.mem("memobj"),
             Param("mapped_ptr", "void *", Kind.MAPPED, "memobj"), note="note_unmap(call)"),
    _enqueue("MigrateMemObjects", p.handles("mem", "num_mem_objects", "mem_objects"), _MIGRATION, since=120),
    _enqueue("NDRangeKernel", Effect.LAUNCHES, p.KERNEL, p.uint("work_dim"),
             p.triples("global_work_offset global_work_size local_work_size", "work_dim")),
    _enqueue("Task", Effect.LAUNCHES, p.KERNEL),
    _enqueue("NativeKernel", Param("user_func", "void (*)", Kind.CALLBACK, "native"),
             p.opaque("void *", "args"), p.opaque("size_t", "cb_args"),
             p.opaque("cl_uint", "num_mem_objects"), p.opaque("const cl_mem *", "mem_list"),
             p.opaque("const void **", "args_mem_loc"),
             note='mark_lossy("clEnqueueNativeKernel", "its function is not recorded")'),
    _enqueue("MarkerWithWaitList", since=120),
    _enqueue("BarrierWithWaitList", Effect.ORDERS, since=120),
    _plain(Role.ENQUEUE, "clEnqueueMarker", p.QUEUE, p.NEW_EVENT),
    _plain(Role.ENQUEUE, "clEnqueueBarrier", Effect.ORDERS, p.QUEUE),
    _plain(Role.ENQUEUE, "clEnqueueWaitForEvents", Effect.ORDERS, p.QUEUE, p.EVENT_LIST),
    _enqueue("SVMFree", p.svms("void **"), p.callback("svm_free", "pfn_free_func"), since=200,
             note="if (!pfn_free_func) note_svm_free(num_svm_pointers, svm_pointers)"),
    _enqueue("SVMMemcpy", _blocking("copy"), p.host("dst_ptr", WRITE, "bytes size"),
             p.host("src_ptr", READ, "bytes size"), p.SIZE, since=200),
    _enqueue("SVMMemFill", p.svm("svm_ptr", WRITE, "bytes size"), _PATTERN, p.SIZE, since=200),
    _enqueue("SVMMap", Effect.MAPS, _blocking("map"), p.number("cl_map_flags", "flags"),
             p.svm("svm_ptr", READ, "bytes size"), p.SIZE, since=200,
             note="note_svm_map(call, svm_ptr, size, flags)"),
    _enqueue("SVMUnmap", Effect.UNMAPS, Param("svm_ptr", "void *", Kind.MAPPED), since=200,
             note="note_unmap(call)"),
    _enqueue("SVMMigrateMem", p.svms("const void **"), p.triples("sizes", "num_svm_pointers"), _MIGRATION,
             since=210),
]

_UNIFIED_SHARED_MEMORY = [
    _allocate_usm("Host", Effect.SHARES_WITH_HOST),
    _allocate_usm("Shared", Effect.SHARES_WITH_HOST, p.DEVICE),
    _allocate_usm("Device", Effect.HIDES_FROM_HOST, p.DEVICE),
    _free_usm("clMemFreeINTEL"),
    _free_usm("clMemBlockingFreeINTEL", Effect.WAITS_FOR_USERS),
    _info("clGetMemAllocInfoINTEL", "cl_mem_info", p.CONTEXT, p.svm("ptr", ctype="const void *")),
    _like("clSetKernelArgSVMPointer",
          _plain(Role.CHANGE, "clSetKernelArgMemPointerINTEL", Effect.SETS_ARGUMENT, p.KERNEL,
                 p.uint("arg_index"), p.svm("arg_value", ctype="const void *"),
                 note="note_argument(call, kernel, arg_index)")),
    _like("clEnqueueSVMMemcpy",
          _enqueue("MemcpyINTEL", p.number("cl_bool", "blocking"), p.host("dst_ptr", WRITE, "bytes size"),
                   p.host("src_ptr", READ, "bytes size"), p.SIZE)),
    _like("clEnqueueSVMMemFill",
          _enqueue("MemFillINTEL", p.svm("dst_ptr", WRITE, "bytes size"), _PATTERN, p.SIZE)),
    _like("clEnqueueSVMMemFill",
          _enqueue("MemsetINTEL", p.svm("dst_ptr", WRITE, "bytes size"), p.number("cl_int", "value"),
                   p.SIZE)),
    _enqueue("MigrateMemINTEL", p.svm("ptr", reach="bytes size", ctype="const void *"), p.SIZE, _MIGRATION),
    _enqueue("MemAdviseINTEL", p.svm("ptr", reach="bytes size", ctype="const void *"), p.SIZE,
             p.uint("advice")),
]

_QUEUES = p.handles("queue", "num_queues", "queues")
_COMMAND_BUFFERS = [
    _create("command_buffer", "clCreateCommandBufferKHR", _QUEUES, p.properties("cl_properties")),
    *_counted("CommandBufferKHR", p.COMMAND_BUFFER),
    *(_recorded(name, _COMMANDS)
      for name in ("BarrierWithWaitList", "CopyBuffer", "CopyBufferRect", "CopyBufferToImage", "CopyImage",
                   "CopyImageToBuffer", "FillBuffer", "FillImage", "SVMMemcpy", "SVMMemFill")),
    _recorded("NDRangeKernel", _COMMANDS, has_always_had_properties=True),
    _plain(Role.CHANGE, "clFinalizeCommandBufferKHR", Effect.FINALIZES, p.COMMAND_BUFFER),
    _plain(Role.ENQUEUE, "clEnqueueCommandBufferKHR", Effect.RUNS_RECORDED, _QUEUES[0],
           replace(_QUEUES[1], ctype="cl_command_queue *"), p.COMMAND_BUFFER, p.WAIT_LIST, p.NEW_EVENT),
    _plain(Role.QUERY, "clGetCommandBufferInfoKHR", p.COMMAND_BUFFER,
           p.number("cl_uint", "param_name", "command_buffer_info"), p.ANSWER),
]

_EXTENSIONS = [
    *_twin("cl_khr_il_program", "clCreateProgramWithIL", _PROGRAMS),
    *_twin("cl_khr_create_command_queue", "clCreateCommandQueueWithProperties", _CONTEXTS_AND_QUEUES),
    *_twin("cl_khr_subgroups", "clGetKernelSubGroupInfo", _KERNELS),
    *_twin("cl_khr_suggested_local_work_size", "clGetKernelSuggestedLocalWorkSize", _KERNELS),
    *_extension("cl_intel_unified_shared_memory", *_UNIFIED_SHARED_MEMORY),
    *_extension("cl_khr_command_buffer", *_COMMAND_BUFFERS),
    *_extension(
        "cl_ext_buffer_device_address",
        _plain(Role.CHANGE, "clSetKernelArgDevicePointerEXT", Effect.SETS_ARGUMENT, p.KERNEL,
               p.uint("arg_index"), p.svm("arg_value", ctype="cl_ulong"),
               note="note_argument(call, kernel, arg_index)"),
    ),
]
# fmt: on

CORE = (*_DISCOVERY, *_CONTEXTS_AND_QUEUES, *_MEMORY, *_PROGRAMS, *_KERNELS, *_EVENTS, *_COMMANDS)
OPENCL = (*CORE, *_EXTENSIONS)
FUNCTIONS: dict[str, Function] = {function.name: function for function in (*OPENCL, *host.ALL)}
# The functions that clmin itself adds to a trace, or takes out of one.
FINISH, READ_BUFFER = FUNCTIONS["clFinish"], FUNCTIONS["clEnqueueReadBuffer"]
WRITE_BUFFER, CREATE_KERNEL = FUNCTIONS["clEnqueueWriteBuffer"], FUNCTIONS["clCreateKernel"]
KERNEL_INFO, CREATE_BUFFER = FUNCTIONS["clGetKernelInfo"], FUNCTIONS["clCreateBuffer"]
FROM_SOURCE, BUILD = FUNCTIONS["clCreateProgramWithSource"], FUNCTIONS["clBuildProgram"]
SET_ARGUMENT, LAUNCH = FUNCTIONS["clSetKernelArg"], FUNCTIONS["clEnqueueNDRangeKernel"]
FLUSH, CREATE_SUB_BUFFER = FUNCTIONS["clFlush"], FUNCTIONS["clCreateSubBuffer"]
COPY_BUFFER, FILL_BUFFER = FUNCTIONS["clEnqueueCopyBuffer"], FUNCTIONS["clEnqueueFillBuffer"]
MARKER, BARRIER = FUNCTIONS["clEnqueueMarkerWithWaitList"], FUNCTIONS["clEnqueueBarrierWithWaitList"]
SVM_COPY, SVM_FILL = FUNCTIONS["clEnqueueSVMMemcpy"], FUNCTIONS["clEnqueueSVMMemFill"]
FROM_BINARY, MAP_BUFFER = FUNCTIONS["clCreateProgramWithBinary"], FUNCTIONS["clEnqueueMapBuffer"]
RELEASES = {f.params[0].of: f for f in CORE if f.role is Role.RELEASE and len(f.params) == 1}


def has_effect(name: str | None, effect: Effect) -> bool:
    """For the function that a Failure names, which may be none or one that the table lacks."""
    return name in FUNCTIONS and effect in FUNCTIONS[name].effects


# Loaders export these too. They are not recorded, but a trace must say that they were called.
UNRECORDED_EXPORTS = (
    *(f"clCreateFromGL{what}" for what in ("Buffer", "Texture", "Texture2D", "Texture3D", "Renderbuffer")),
    *(f"clGetGL{what}" for what in ("ObjectInfo", "TextureInfo", "ContextInfoKHR")),
    *(f"clEnqueue{verb}{what}" for verb in ("Acquire", "Release") for what in ("GLObjects", "EGLObjectsKHR")),
    *(f"clCreate{what}KHR" for what in ("FromEGLImage", "EventFromEGLSync", "EventFromGLsync")),
)
