"""The conditions in each function's list of errors, and whether clmin checks them.

The lists are those of OpenCL 3.0 and 3.1. Where 1.2 names another code, both are right. A function that has
no row here has not been gone through, and nothing is known about its calls.
"""

import functools
import math
from typing import Any

from clmin.api import answers
from clmin.api import conditions as c
from clmin.api.conditions import Condition, checked, given, not_zero, partly, unchecked, unchecked_by_model
from clmin.api.constants import CL
from clmin.api.model import Access, Effect, Function, Kind, Param, Role
from clmin.api.table import FUNCTIONS

_Row = tuple[Condition, ...]
_WAITED_FOR_FAILURE = "EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST"
_LEAST_ALLOCATION = 1 << 20  # that even an embedded device must allow


def _has_several_devices(facts: c.Facts) -> bool:
    return not facts.has_one_device


def _has_room(name: str) -> Condition:
    text = f"num_entries is not 0 if {name} is given"
    return checked("bad-list", "VALUE", text, lambda room, n: bool(n or not room), f"{name} num_entries")


def _lists(name: str) -> _Row:
    text = f"{name} or num_{name} is given"
    return _has_room(name), checked("bad-list", "VALUE", text, lambda *out: any(out), f"{name} num_{name}")


def _counted(name: str, count: str) -> Condition:
    text = f"{name} is null exactly if {count} is 0"
    return checked("bad-list", "VALUE", text, lambda items, n: (items is None) == (n == 0), f"{name} {count}")


def _query(group: str) -> _Row:
    def is_supported(param_name: int, facts: c.Facts) -> bool | None:
        return c.is_in(param_name, group) and answers.is_known_to(facts.oldest, param_name, group)

    text = "param_name is a query that this function and version have"
    return partly("invalid-value", "VALUE", text, is_supported), _FITS


def _fits(param_value_size: int, param_value: Any, param_name: int, facts: c.Facts) -> bool | None:
    return not param_value or answers.fits(param_name, param_value_size, facts.pointer_bytes)


def _may_be_immutable(flags: int, host_ptr: Any) -> bool:
    return not flags & c.IMMUTABLE or (host_ptr is not None and not flags & c.FOR_WRITING)


def _has_host_ptr_as_flagged(host_ptr: Any, flags: int) -> bool:
    # A vendor's flag can give the pointer another meaning, as CL_MEM_USE_GRALLOC_PTR_IMG does.
    return bool(flags & c.VENDOR_FLAGS) or bool(flags & c.TAKES_DATA) == (host_ptr is not None)


def _is_pattern(pattern_size: int, size: int) -> bool:
    return pattern_size.bit_count() == 1 and pattern_size <= 128 and not size % pattern_size


def _has_one_layout(src_buffer: Any, dst_buffer: Any, region: Any, *pitches: int) -> bool | None:
    if src_buffer != dst_buffer or not region:
        return True
    rows = pitches[0] or region[0], pitches[1] or region[0]
    planes = pitches[2] or rows[0] * region[1], pitches[3] or rows[1] * region[1]
    # Some versions refuse the copy if either pitch differs, and others only if both do.
    return (True, None, False)[(rows[0] != rows[1]) + (planes[0] != planes[1])]


def _stays_in_size_t(global_work_offset: Any, global_work_size: Any, facts: c.Facts) -> bool:
    if not (global_work_offset and global_work_size):
        return True
    return (
        not max(map(sum, zip(global_work_offset, global_work_size, strict=False))) >> 8 * facts.pointer_bytes
    )


# fmt: off
# Those that follow from a function's parameters and role.
HANDLES = {
    kind: checked("null-handle", code, f"each {kind.replace('_', ' ')} handle is one")
    for kind, code in (
        *((kind, kind.upper()) for kind in ("platform", "device", "context", "sampler", "program", "kernel")),
        ("event", "EVENT"), ("queue", "COMMAND_QUEUE"), ("mem", "MEM_OBJECT"),
        ("command_buffer", "COMMAND_BUFFER_KHR"),
    )
}
WAIT_LISTS = {
    "event_wait_list": checked("bad-list", "EVENT_WAIT_LIST", "the wait list has as many events as it says"),
    "sync_point_wait_list": checked("bad-list", "SYNC_POINT_WAIT_LIST_KHR",
                                    "the wait list has as many sync points as it says"),
}
LIST = checked("bad-list", "VALUE", "a list of handles is given with its length, which is not 0")
ONE_CONTEXT = checked("mixed-contexts", "CONTEXT", "the call's objects belong to one context")
OWN_DEVICE = partly("foreign-device", "DEVICE", "each device belongs to the context or program")
HOST_QUEUE = checked("wrong-kind", "COMMAND_QUEUE", "the queue is not a device's own")
MEM_KIND = checked("wrong-kind", "MEM_OBJECT", "a buffer, image or pipe is given where one is asked for")
INSIDE = checked("out-of-bounds", "VALUE", "the range lies inside its object")
NOT_EMPTY = partly("empty-transfer", "VALUE", "the size is not 0, where the version asks that")
REGION = checked("invalid-value", "VALUE", "origin and region are given, and no element of region is 0")
PITCH = checked("bad-pitch", "VALUE", "each pitch suits the region")
DATA = checked("null-pointer", "VALUE", "each pointer to data is given")
PROPERTIES = {
    ctype: partly("bad-list", codes, f"the list has known {ctype} with valid values, once each")
    for ctype, codes in (
        ("cl_context_properties", "PROPERTY"), ("cl_mem_properties", "PROPERTY"),
        ("cl_queue_properties", "VALUE QUEUE_PROPERTIES"), ("cl_sampler_properties", "VALUE"),
        ("cl_properties", "VALUE PROPERTY"),
    )
}
KNOWN_PROPERTIES = unchecked_by_model("", "a property of an extension is used as that asks")
KNOWN_PLATFORM = unchecked_by_model("", "the driver has a default for a null platform")
MODELLED = unchecked_by_model("", "a pipe, a mipmap, an image over an image or one of a vendor's format "
                                  "is used rightly")
SYSTEM_SVM = unchecked_by_model("", "the device can share memory that is not an SVM allocation")
_FITS = partly("invalid-value", "VALUE", "param_value has room for the answer", _fits)
_RESOURCES = unchecked("OUT_OF_RESOURCES OUT_OF_HOST_MEMORY", "the driver has the resources that it needs")
_ALLOCATED = unchecked("MEM_OBJECT_ALLOCATION_FAILURE", "memory can be allocated for the objects")
_SUITS_DEVICE = unchecked("MISALIGNED_SUB_BUFFER_OFFSET IMAGE_SIZE IMAGE_FORMAT_NOT_SUPPORTED OPERATION",
                          "the queue's device, of several, can use these objects", _has_several_devices)
_NONE_FAILED = unchecked(_WAITED_FOR_FAILURE, "no command that is waited for ends in an error")

# Platforms, devices, contexts and queues.
CONTEXT_PLATFORM = partly("null-handle", "PLATFORM PROPERTY", "the platform is one, or can be chosen")
SIZED_QUEUE = checked("wrong-kind", "COMMAND_QUEUE VALUE", "only a device's queue is asked for its size")
QUEUE_FEATURES = unchecked_by_model("QUEUE_PROPERTIES", "the device has queues with these properties")
_DEVICE_TYPE = (
    partly("invalid-value", "DEVICE_TYPE", "device_type is a type of device", c.is_device_type),
    unchecked("DEVICE_NOT_FOUND", "there is a device of the type"),
)
_USER_DATA = checked("invalid-value", "VALUE", "user_data is given only with a callback",
                     lambda user_data, pfn_notify: not user_data or pfn_notify is not None)
_CONTEXT = (CONTEXT_PLATFORM, _USER_DATA, unchecked("DEVICE_NOT_AVAILABLE", "the devices are available"))
_TIMER = (given("host_timestamp"), unchecked("OPERATION", "the platform can synchronise its timers"))
_CALLBACK = given("pfn_notify", rule="invalid-value")
_QUEUE_FLAGS = checked("bad-flags", "VALUE", "properties has only flags of a host's queue",
                       lambda properties: c.are_queue_flags(properties, may_be_on_device=False))

# Buffers and images.
INHERITS = checked("bad-flags", "VALUE", "the flags allow no more than the parent's, and take no host memory")
SUB_BUFFER_SIZE = checked("invalid-value", "BUFFER_SIZE", "the region is not empty")
SUB_BUFFER_ORIGIN = partly("misaligned", "MISALIGNED_SUB_BUFFER_OFFSET", "the origin is aligned for a device")
INSIDE_SVM = checked("out-of-bounds", "BUFFER_SIZE", "size is no more than that of the SVM at host_ptr")
HOST_ACCESS = checked("host-access", "OPERATION", "the object's flags allow this access by the host")
MUTABLE = checked("immutable", "OPERATION", "the object to be written is not immutable")
NO_OVERLAP = partly("copy-overlap", "MEM_COPY_OVERLAP", "the source and the destination do not overlap")
ALIGNED_FILL = checked("misaligned", "VALUE", "a fill starts at a multiple of pattern_size")
ONE_WRITER = partly("overlapping-maps", "OPERATION", "no two maps for writing overlap")
IS_MAPPED = checked("bad-unmap", "VALUE", "mapped_ptr is a current map of the object")
IMAGE_SHAPE = checked("bad-image", "IMAGE_SIZE IMAGE_DESCRIPTOR", "the image's type, size and pitches agree")
IMMUTABLE_PARENT = checked("immutable", "VALUE", "an image over an immutable object is immutable too")
IMAGE_PARENT = partly("bad-image", "IMAGE_DESCRIPTOR IMAGE_FORMAT_DESCRIPTOR MEM_OBJECT",
                      "an image lies over an object of a kind, alignment and format that it can")
INSIDE_PARENT = checked("out-of-bounds", "IMAGE_DESCRIPTOR IMAGE_SIZE", "the image fits into its buffer")
ONE_FORMAT = checked("bad-image", "IMAGE_FORMAT_MISMATCH", "the two images have one format")
NOT_OWN_BUFFER = checked("wrong-kind", "MEM_OBJECT", "the buffer is not the one that a 1D image lies over")
_MEM_FLAGS = (
    checked("bad-flags", "VALUE", "the flags exist, and do not exclude one another",
            c.are_memory_flags, "flags"),
    unchecked("", "a flag of an extension is used as that asks",
              lambda flags: flags & (c.VENDOR_FLAGS | c.IMMUTABLE) and c.are_memory_flags(flags)),
    unchecked("VALUE", "the driver takes CL_MEM_KERNEL_READ_AND_WRITE or an extension's flags here",
              lambda flags: flags & (c.VENDOR_FLAGS | c.IMMUTABLE | CL.MEM_KERNEL_READ_AND_WRITE)),
)
_NEW_MEM = (
    *_MEM_FLAGS,
    checked("bad-flags", "HOST_PTR",
            "host_ptr is given exactly with CL_MEM_USE_HOST_PTR or CL_MEM_COPY_HOST_PTR",
            _has_host_ptr_as_flagged),
)
_ALLOCATION = (
    not_zero("size", "BUFFER_SIZE"),
    unchecked("BUFFER_SIZE", "the device allows that size", lambda size: size > _LEAST_ALLOCATION),
)
_BUFFER = (
    *_NEW_MEM, *_ALLOCATION, INSIDE_SVM,
    checked("bad-flags", "VALUE", "an immutable buffer has data, and is not for writing", _may_be_immutable),
)
_HAS_IMAGES = unchecked("OPERATION", "a device has images")
_IMAGE = (
    *_NEW_MEM, _HAS_IMAGES, IMAGE_SHAPE,
    partly("bad-image", "IMAGE_FORMAT_DESCRIPTOR IMAGE_FORMAT_NOT_SUPPORTED", "image_format is a format",
           c.is_image_format),
    unchecked("IMAGE_FORMAT_NOT_SUPPORTED", "a device has the format"),
    unchecked("IMAGE_SIZE IMAGE_DESCRIPTOR", "a device has images of that size and that many levels"),
)
_PATTERN = (
    checked("misaligned", "VALUE", "pattern_size is a power of two up to 128 that divides size", _is_pattern),
    ALIGNED_FILL,
)
_MAP_FLAGS = "the flags of the map exist, and do not exclude one another"
_MAP = (
    HOST_ACCESS, MUTABLE, ONE_WRITER, checked("bad-flags", "VALUE", _MAP_FLAGS, c.are_map_flags, "map_flags"),
    unchecked("MAP_FAILURE", "the host has room for the map"),
)
_MIGRATION = checked("bad-flags", "VALUE", "the flags of the migration exist",
                     lambda flags: flags < 2 * CL.MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED)

# Shared virtual memory, and Intel's unified shared memory.
INSIDE_BLOCK = checked("out-of-bounds", "VALUE", "each range lies inside an SVM allocation")
_HAS_SVM = unchecked("OPERATION", "the device has this kind of shared memory")
_SVM_ALLOCATION = (
    *_ALLOCATION, _HAS_SVM,
    checked("invalid-value", "VALUE", "alignment is 0 or a power of two",
            lambda alignment: alignment.bit_count() < 2),
    unchecked("VALUE", "the device has that alignment", lambda alignment: alignment),
)

# Samplers.
REPEATS = partly("image-access", "VALUE", "a sampler repeats only normalised coordinates")

# Programs.
OPTIONS = {
    name: partly("bad-options", code, f"the options are valid for {name}")
    for name, code in (("clBuildProgram", "BUILD_OPTIONS"), ("clCompileProgram", "COMPILER_OPTIONS"),
                       ("clLinkProgram", "LINKER_OPTIONS"))
}
SOURCE = {
    name: unchecked(code, f"the program's code is legal for the device, and fit for {name}")
    for name, code in (("clBuildProgram", "BUILD_PROGRAM_FAILURE BINARY"),
                       ("clCompileProgram", "COMPILE_PROGRAM_FAILURE"),
                       ("clLinkProgram", "LINK_PROGRAM_FAILURE"))
}
KNOWN_OPTIONS = unchecked_by_model("", "an option that the specification lacks is used as its vendor asks")
ITEMS = checked("null-pointer", "VALUE", "there are strings or binaries, and none is null or lacks a length")
HAS_CODE = checked("not-buildable", "OPERATION", "the program was made from code that this function takes")
NO_KERNELS = checked("kernels-attached", "OPERATION", "no kernel of the program exists")
BUILD_IS_OVER = unchecked_by_model("OPERATION", "an earlier build of the program is over")
COMPILED = partly("not-built", "OPERATION", "every program to link has been compiled for the same devices")
BUILT = checked("not-built", "PROGRAM_EXECUTABLE", "the program has been built")
_HAS_IL = unchecked("OPERATION", "a device takes IL")
_BUILD = (_USER_DATA, KNOWN_OPTIONS, BUILD_IS_OVER)
_COMPILE = (*_BUILD, HAS_CODE, NO_KERNELS, unchecked("COMPILER_NOT_AVAILABLE", "the device has a compiler"))

# Kernels.
KERNEL_NAME = partly("unknown-kernel", "KERNEL_NAME", "the program has a kernel of that name")
ROOM_FOR_KERNELS = partly("bad-list", "VALUE", "kernels has room for all of the program's")
ARGUMENT_INDEX = partly("argument-index", "ARG_INDEX", "the kernel has that argument")
ARGUMENT_SIZE = partly("argument-size", "ARG_SIZE",
                       "arg_size is that of the argument's type, and before 3.1 not 0 for local memory")
ARGUMENT_VALUE = partly("argument-value", "ARG_VALUE", "arg_value is null exactly for local memory")
ARGUMENT_OBJECT = {
    kind: partly(rule, f"{code} ARG_VALUE", f"an argument that takes {what} gets one")
    for kind, rule, code, what in (
        ("mem", "wrong-kind", "MEM_OBJECT", "a buffer, a pipe or a type of image"),
        ("sampler", "argument-value", "SAMPLER", "a sampler"),
        ("queue", "argument-value", "DEVICE_QUEUE", "a device's queue"),
    )
}
ARGUMENT_IS_HANDLE = unchecked_by_model("", "an argument of unknown type takes bytes, and no handle")
IMAGE_ACCESS = partly("image-access", "ARG_VALUE", "an image's flags allow the argument's qualifier")
IMMUTABLE_ARGUMENT = unchecked_by_model("ARG_VALUE", "an immutable object is constant or read_only there")
POINTER_ARGUMENT = partly("argument-value", "ARG_VALUE ARG_INDEX",
                          "the argument is a global or constant pointer")
ARGUMENT_INFO = partly("no-argument-info", "KERNEL_ARG_INFO_NOT_AVAILABLE",
                       "the program was built from source with -cl-kernel-arg-info")
BUILT_IN_QUERY = checked("invalid-value", "VALUE", "only a built-in kernel is asked for its global size")
ALL_SET = partly("unset-argument", "KERNEL_ARGS", "every argument has been set")
HAS_WORK = partly("work-size", "GLOBAL_WORK_SIZE", "the global size is given and not 0, before 2.1")
GROUP_SIZE = partly("work-size", "WORK_GROUP_SIZE",
                    "the local size is not 0, is allowed by device and kernel, and divides the global size "
                    "where it must")
_ONE_DEFINITION = unchecked("KERNEL_DEFINITION", "the kernel is alike on all devices", _has_several_devices)
_KERNEL_USE = (
    unchecked("PROGRAM_EXECUTABLE", "the program was built for the queue's device", _has_several_devices),
    unchecked("OPERATION", "the device has the SVM that the kernel gets",
              lambda facts: facts.has_svm_arguments),
)
_RANGE = (
    checked("work-size", "WORK_DIMENSION", "work_dim is 1, 2 or 3", lambda work_dim: 1 <= work_dim <= 3),
    checked("work-size", "GLOBAL_OFFSET", "the global offset plus size fits a size_t", _stays_in_size_t),
    unchecked("GLOBAL_OFFSET", "the device has offsets, and as wide a size_t",
              lambda global_work_offset: global_work_offset),
    unchecked("GLOBAL_WORK_SIZE", "the device's size_t holds the global size",
              lambda global_work_size: max(global_work_size or [0]) >> 32),
)
_POINTER_ARGUMENT = (ARGUMENT_INDEX, POINTER_ARGUMENT, _HAS_SVM)

# Events.
USER_EVENT = checked("event-status", "EVENT", "the event is a user event")
SET_ONCE = checked("status-set-twice", "OPERATION", "the status has not been set before")
PROFILED = checked("not-profiled", "PROFILING_INFO_NOT_AVAILABLE", "the event's queue has profiling")
NO_FAILED_EVENT = checked("failed-event", _WAITED_FOR_FAILURE,
                          "no user event that is waited for was set to an error")
USABLE_CONTEXT = unchecked_by_model(f"CONTEXT COMMAND_QUEUE {_WAITED_FOR_FAILURE}",
                                    "the driver keeps a context usable after one of its commands has failed")

# Command buffers.
IS_OPEN = checked("command-buffer-state", "OPERATION", "the command buffer has not been finalized")
IS_FINAL = checked("command-buffer-state", "OPERATION", "the command buffer has been finalized")
IS_IDLE = partly("command-buffer-pending", "OPERATION", "the command buffer is not running, or is for that")
OWN_QUEUE = partly("foreign-queue", "COMMAND_QUEUE",
                   "command_queue is null, or one of several that the buffer has")
AS_MANY_QUEUES = checked("bad-list", "VALUE", "there are as many queues as the commands were recorded for")
_RECORDS = (
    IS_OPEN, OWN_QUEUE,
    unchecked("VALUE", "the device can mutate the command", lambda mutable_handle: mutable_handle),
)
_RECORDS_LAUNCH = unchecked("OPERATION", "the device can record what the kernel prints or enqueues")


def _rows(names: str, *conditions: Condition) -> dict[str, _Row]:
    return {f"cl{name}": conditions for name in names.split()}


# What a function has beyond those that follow from its parameters.
_OWN: dict[str, _Row] = {
    **{f"cl{verb}{noun}": () for verb in ("Retain", "Release") for noun in (
        "Device", "Context", "CommandQueue", "MemObject", "Sampler", "Program", "Kernel", "Event",
        "CommandBufferKHR")},
    **_rows("""GetPlatformInfo GetDeviceInfo GetContextInfo GetSamplerInfo GetProgramBuildInfo GetKernelInfo
            GetEventInfo GetCommandBufferInfoKHR UnloadCompiler UnloadPlatformCompiler CloneKernel
            CreateUserEvent SVMFree MemFreeINTEL MemBlockingFreeINTEL EnqueueMarkerWithWaitList
            EnqueueBarrierWithWaitList EnqueueBarrier EnqueueWaitForEvents WaitForEvents
            EnqueueFillImage"""),

    **_rows("GetPlatformIDs", *_lists("platforms"),
            unchecked("PLATFORM_NOT_FOUND_KHR", "there is a platform")),
    **_rows("GetDeviceIDs", *_lists("devices"), *_DEVICE_TYPE),
    **_rows("CreateSubDevices", given("properties"),
            unchecked("VALUE DEVICE_PARTITION_FAILED DEVICE_PARTITION_COUNT",
                      "the device can be partitioned so, and out_devices has room")),
    **_rows("GetHostTimer", *_TIMER),
    **_rows("GetDeviceAndHostTimer", given("device_timestamp"), *_TIMER),
    **_rows("GetExtensionFunctionAddress GetExtensionFunctionAddressForPlatform",
            unchecked("", "the driver copes with a null name", lambda func_name: func_name is None)),
    **_rows("CreateContext", *_CONTEXT,
            unchecked("DEVICE", "the devices can share a context", lambda num_devices: num_devices > 1)),
    **_rows("CreateContextFromType", *_CONTEXT, *_DEVICE_TYPE),
    **_rows("SetContextDestructorCallback SetMemObjectDestructorCallback", _CALLBACK),

    **_rows("CreateCommandQueue", _QUEUE_FLAGS, QUEUE_FEATURES),
    **_rows("CreateCommandQueueWithProperties", QUEUE_FEATURES),
    **_rows("SetCommandQueueProperty", _QUEUE_FLAGS,
            unchecked("OPERATION QUEUE_PROPERTIES", "the device can change these properties")),
    **_rows("SetDefaultDeviceCommandQueue",
            unchecked("OPERATION COMMAND_QUEUE", "the device can replace its default queue by this one")),
    **_rows("GetCommandQueueInfo", SIZED_QUEUE),
    **_rows("Flush Finish", HOST_QUEUE),

    **_rows("CreateBuffer CreateBufferWithProperties", *_BUFFER),
    **_rows("CreateSubBuffer", *_MEM_FLAGS, MEM_KIND, INHERITS, INSIDE, SUB_BUFFER_SIZE, SUB_BUFFER_ORIGIN,
            given("buffer_create_info", rule="invalid-value"),
            c.one_of("buffer_create_type", "cl_buffer_create_type")),
    **_rows("EnqueueReadBuffer EnqueueWriteBuffer EnqueueReadBufferRect EnqueueWriteBufferRect "
            "EnqueueReadImage EnqueueWriteImage", HOST_ACCESS),
    **_rows("EnqueueCopyBuffer", NO_OVERLAP),
    **_rows("EnqueueCopyBufferRect", NO_OVERLAP,
            partly("bad-pitch", "VALUE", "a copy within one buffer has the same pitches on both sides",
                   _has_one_layout,
                   "src_buffer dst_buffer region src_row_pitch dst_row_pitch "
                   "src_slice_pitch dst_slice_pitch")),
    **_rows("EnqueueFillBuffer", *_PATTERN),
    **_rows("EnqueueMapBuffer", *_MAP, not_zero("size")),

    **_rows("CreateImage2D CreateImage3D", *_IMAGE),
    **_rows("CreateImage CreateImageWithProperties", *_IMAGE, INHERITS, IMAGE_PARENT, INSIDE_PARENT,
            IMMUTABLE_PARENT, given("image_desc", "IMAGE_DESCRIPTOR IMAGE_SIZE VALUE", "bad-image")),
    **_rows("GetSupportedImageFormats", *_MEM_FLAGS, _has_room("image_formats"),
            checked("invalid-value", "VALUE", "image_type is a type of image",
                    lambda image_type: CL.MEM_OBJECT_IMAGE2D <= image_type <= CL.MEM_OBJECT_IMAGE1D_BUFFER)),
    **_rows("EnqueueCopyImage", ONE_FORMAT, NO_OVERLAP),
    **_rows("EnqueueCopyImageToBuffer EnqueueCopyBufferToImage", NOT_OWN_BUFFER, NO_OVERLAP),
    **_rows("EnqueueMapImage", *_MAP, given("image_row_pitch"), DATA),
    **_rows("GetImageInfo GetPipeInfo", MEM_KIND),
    **_rows("CreatePipe", *_MEM_FLAGS, not_zero("pipe_packet_size", "PIPE_SIZE"),
            not_zero("pipe_max_packets", "PIPE_SIZE"),
            unchecked("OPERATION PIPE_SIZE VALUE", "a device has pipes of this size, flags and properties")),
    **_rows("EnqueueUnmapMemObject", IS_MAPPED),
    **_rows("EnqueueMigrateMemObjects", _MIGRATION),
    **_rows("GetMemObjectInfo",
            unchecked("OPERATION", "the buffer has a device address",
                      lambda param_name: param_name == CL.MEM_DEVICE_ADDRESS_EXT)),

    **_rows("SVMAlloc", *_SVM_ALLOCATION,
            checked("bad-flags", "VALUE", "the flags are those of SVM, and agree", c.are_svm_flags),
            unchecked("", "a vendor's flag is used as that asks", lambda flags: flags & c.VENDOR_FLAGS)),
    **_rows("HostMemAllocINTEL SharedMemAllocINTEL DeviceMemAllocINTEL", *_SVM_ALLOCATION),
    **_rows("GetMemAllocInfoINTEL"),
    **_rows("EnqueueSVMFree", _HAS_SVM, _counted("svm_pointers", "num_svm_pointers")),
    **_rows("EnqueueSVMMemcpy EnqueueMemcpyINTEL", _HAS_SVM, NO_OVERLAP),
    **_rows("EnqueueSVMMemFill EnqueueMemFillINTEL", _HAS_SVM, *_PATTERN),
    **_rows("EnqueueMemsetINTEL", _HAS_SVM),
    **_rows("EnqueueSVMMap", _HAS_SVM, not_zero("size"), ONE_WRITER,
            checked("bad-flags", "VALUE", _MAP_FLAGS, c.are_map_flags)),
    **_rows("EnqueueSVMUnmap", _HAS_SVM, DATA),
    **_rows("EnqueueSVMMigrateMem", _HAS_SVM, _MIGRATION, DATA, INSIDE_BLOCK),
    **_rows("EnqueueMigrateMemINTEL EnqueueMemAdviseINTEL",
            unchecked("VALUE", "the device takes this advice or these flags for the range")),

    **_rows("CreateSampler", _HAS_IMAGES, REPEATS, c.one_of("addressing_mode", "cl_addressing_mode"),
            c.one_of("filter_mode", "cl_filter_mode"),
            unchecked("VALUE", "the driver takes any number for true",
                      lambda normalized_coords: normalized_coords > 1)),
    **_rows("CreateSamplerWithProperties", _HAS_IMAGES, REPEATS),

    **_rows("CreateProgramWithSource", ITEMS),
    **_rows("CreateProgramWithBinary", ITEMS, unchecked("BINARY", "each binary is one for its device")),
    **_rows("CreateProgramWithIL", given("il"), not_zero("length", rule="null-pointer"), _HAS_IL,
            unchecked("VALUE", "the IL is well formed, and the driver reads it")),
    **_rows("CreateProgramWithBuiltInKernels", given("kernel_names"),
            unchecked("VALUE", "the devices have these built-in kernels")),
    **_rows("SetProgramReleaseCallback", _CALLBACK,
            unchecked("OPERATION", "a device has destructors for a program's variables")),
    **_rows("SetProgramSpecializationConstant", given("spec_value"), _HAS_IL,
            unchecked("PROGRAM SPEC_ID VALUE COMPILER_NOT_AVAILABLE",
                      "the program is IL that has a constant of this number and size")),
    **_rows("BuildProgram", *_COMPILE),
    **_rows("CompileProgram", *_COMPILE, _counted("header_include_names", "num_input_headers")),
    **_rows("LinkProgram", *_BUILD, COMPILED, unchecked("LINKER_NOT_AVAILABLE", "the device has a linker")),
    **_rows("GetProgramInfo", BUILT),

    **_rows("CreateKernel", BUILT, given("kernel_name"), KERNEL_NAME, _ONE_DEFINITION),
    **_rows("CreateKernelsInProgram", BUILT, ROOM_FOR_KERNELS),
    **_rows("SetKernelArg", ARGUMENT_INDEX, ARGUMENT_SIZE, ARGUMENT_VALUE, *ARGUMENT_OBJECT.values(),
            IMAGE_ACCESS, IMMUTABLE_ARGUMENT, ONE_CONTEXT, ARGUMENT_IS_HANDLE,
            unchecked("MAX_SIZE_RESTRICTION_EXCEEDED", "the argument is no larger than a module allows")),
    **_rows("SetKernelArgSVMPointer SetKernelArgMemPointerINTEL SetKernelArgDevicePointerEXT",
            *_POINTER_ARGUMENT),
    **_rows("SetKernelExecInfo", _HAS_SVM, c.one_of("param_name", "cl_kernel_exec_info"),
            unchecked("VALUE", "param_value is given, with the size that the setting has"),
            unchecked("", "a vendor's setting is used as that asks",
                      lambda param_name: c.is_in(param_name, "cl_kernel_exec_info") is None)),
    **_rows("GetKernelArgInfo", ARGUMENT_INDEX, ARGUMENT_INFO),
    **_rows("GetKernelWorkGroupInfo", BUILT_IN_QUERY),
    **_rows("GetKernelSubGroupInfo",
            unchecked("OPERATION VALUE", "the device has sub-groups, and input_value suits the query")),
    **_rows("GetKernelSuggestedLocalWorkSize", *_RANGE, *_KERNEL_USE, _SUITS_DEVICE,
            given("suggested_local_work_size"),
            checked("work-size", "GLOBAL_WORK_SIZE", "the global size is given and not 0",
                    lambda global_work_size: bool(global_work_size) and all(global_work_size)),
            unchecked("KERNEL_ARGS COMMAND_QUEUE", "the kernel could be launched in the queue")),
    **_rows("EnqueueTask", *_KERNEL_USE, ALL_SET, GROUP_SIZE),
    **_rows("EnqueueNDRangeKernel", *_RANGE, *_KERNEL_USE, ALL_SET, HAS_WORK, GROUP_SIZE,
            unchecked("WORK_GROUP_SIZE WORK_ITEM_SIZE", "kernel and device have such groups",
                      lambda local_work_size: local_work_size and math.prod(local_work_size) != 1)),
    **_rows("EnqueueNativeKernel", unchecked("", "the native kernel, which was not recorded, is valid")),

    **_rows("SetUserEventStatus", USER_EVENT, SET_ONCE,
            checked("event-status", "VALUE", "the status is CL_COMPLETE or negative",
                    lambda execution_status: execution_status <= CL.COMPLETE)),
    **_rows("SetEventCallback", _CALLBACK,
            checked("invalid-value", "VALUE", "the callback is for CL_SUBMITTED, CL_RUNNING or CL_COMPLETE",
                    lambda status: CL.COMPLETE <= status <= CL.SUBMITTED, "command_exec_callback_type")),
    **_rows("EnqueueMarker", given("event")),
    **_rows("GetEventProfilingInfo", PROFILED,
            unchecked("PROFILING_INFO_NOT_AVAILABLE", "the command is complete, and has times")),

    **_rows("CreateCommandBufferKHR",
            unchecked("VALUE", "a command buffer can have several queues", lambda num_queues: num_queues > 1),
            unchecked("INCOMPATIBLE_COMMAND_QUEUE_KHR PROPERTY",
                      "the device has command buffers with these queues and properties")),
    **_rows("FinalizeCommandBufferKHR", IS_OPEN),
    **_rows("EnqueueCommandBufferKHR", IS_FINAL, IS_IDLE, AS_MANY_QUEUES,
            unchecked("INCOMPATIBLE_COMMAND_QUEUE_KHR DEVICE", "the queues can stand for the recorded ones",
                      lambda queues: queues)),
}
# fmt: on

_BY_EXTENT = {
    "span": (NOT_EMPTY,),
    "rect": (REGION, PITCH),
    "box": (REGION,),
    "pixels": (PITCH,),
}


def _of_param(function: Function, param: Param) -> _Row:
    found: _Row = _BY_EXTENT.get(param.extent.rule, ()) if param.extent else ()
    if param.name in WAIT_LISTS:
        return (WAIT_LISTS[param.name], *(NO_FAILED_EVENT, _NONE_FAILED) * bool(function.blocking))
    if param.kind in (Kind.HANDLE, Kind.HANDLES):
        found += (HANDLES[param.of], *(LIST,) * (param.kind is Kind.HANDLES))
        found += (KNOWN_PLATFORM,) * (param.of == "platform") + (MEM_KIND, INSIDE) * bool(param.extent)
        found += (MUTABLE,) * bool(param.extent and param.access is Access.WRITE)
        return found + (OWN_DEVICE,) * (param.of == "device" and function.params[0].of in _HAVE_DEVICES)
    if param.kind is Kind.PROPERTIES and param.of in PROPERTIES:
        return PROPERTIES[param.of], KNOWN_PROPERTIES
    if param.kind is Kind.INFO:
        return _query(function.param("param_name").of)
    if function.role is Role.ENQUEUE and param.extent:
        found += (DATA, *(SYSTEM_SVM,) * (param.kind is Kind.SVM))
    return found


_HAVE_DEVICES = ("context", "program", "kernel")
_OF_NO_CONTEXT = ("platform", "device", "sync_point")


def _of_role(function: Function) -> _Row:
    handles = [param for param in function.params if param.kind in (Kind.HANDLE, Kind.HANDLES)]
    in_context = [param for param in handles if param.of not in _OF_NO_CONTEXT]
    is_command = function.role is Role.ENQUEUE
    uses_memory = Effect.LAUNCHES in function.effects or any(param.of == "mem" for param in handles)
    found: _Row = (_RESOURCES, *(USABLE_CONTEXT,) * bool(in_context))
    found += (ONE_CONTEXT,) * (len(in_context) > 1 or any(p.kind is Kind.HANDLES for p in in_context))
    found += (HOST_QUEUE,) * is_command + (_ALLOCATED, _SUITS_DEVICE) * (is_command and uses_memory)
    found += (_ALLOCATED, MODELLED) * (function.creates == "mem")
    found += (NO_FAILED_EVENT, _NONE_FAILED) * (function.role is Role.WAIT)
    if Effect.COMPILES in function.effects:
        found += (OPTIONS[function.name], SOURCE[function.name])
    return found


@functools.cache
def conditions_of(function: Function) -> _Row | None:
    """Returns None for a function that has not been gone through."""
    if Effect.RECORDS in function.effects:
        plain = conditions_of(FUNCTIONS[function.counterpart])
        own = plain and (*plain, *_RECORDS, *(_RECORDS_LAUNCH,) * (Effect.LAUNCHES in function.effects))
    else:
        own = _OWN.get(function.core_name)
    if own is None:
        return None
    derived = (condition for param in function.params for condition in _of_param(function, param))
    return tuple(dict.fromkeys((*derived, *own, *_of_role(function))))
