"""pyopencl's way to make, change and ask about objects."""

from collections.abc import Callable

from clmin.api.constants import CL
from clmin.api.model import Kind
from clmin.check.il import spirv_in
from clmin.plan import steps as s
from clmin.render.python import memory, syntax
from clmin.render.python.arguments import CLASSES, Arguments, Expression
from clmin.render.python.unit import Inexpressible, Style
from clmin.trace.values import Ref

Translation = Callable[[Arguments], Expression]

# image type -> the fields that give its shape. pyopencl gives a 1D array one layer, whatever it is told.
_SHAPES = {
    CL.MEM_OBJECT_IMAGE1D: "width",
    CL.MEM_OBJECT_IMAGE1D_BUFFER: "width",
    CL.MEM_OBJECT_IMAGE2D: "width height",
    CL.MEM_OBJECT_IMAGE2D_ARRAY: "width height array_size",
    CL.MEM_OBJECT_IMAGE3D: "width height depth",
}


def _method(name: str, *passed: str) -> Translation:
    """A method of the first parameter, which takes the named handles and numbers as they are."""

    def translate(call: Arguments) -> Expression:
        return Expression(f"{call.handle(call.function.params[0].name)}.{name}", _plain(call, passed))

    return translate


def _function(name: str, *passed: str) -> Translation:
    return lambda call: Expression(f"cl.{name}", _plain(call, passed))


def _plain(call: Arguments, names: tuple[str, ...]) -> list[str]:
    forms = {Kind.HANDLE: call.handle, Kind.HANDLES: call.handles}
    return [forms.get(call.function.param(name).kind, call.number)(name) for name in names]


def _context(call: Arguments) -> Expression:
    is_typed = "device_type" in call.function.index
    arguments = [f"dev_type={call.number('device_type')}" if is_typed else call.handles("devices")]
    properties = call.items("properties")[:-1]
    if properties:
        key = properties[0]
        if len(properties) != 2 or not isinstance(key, s.Number) or key.value != CL.CONTEXT_PLATFORM:
            raise call.refusal("list of properties")
        platform = call.handle_of(properties[1], "platform", "platform")
        arguments.append(f"properties=[(cl.context_properties.PLATFORM, {platform})]")
    return Expression("cl.Context", arguments)


def _queue(call: Arguments) -> Expression:
    arguments = [call.handle("context"), call.handle("device")]
    if isinstance(call["properties"], s.Number) and call.function.name == "clCreateCommandQueue":
        return Expression("cl.CommandQueue", arguments + call.optional("properties", "properties"))
    properties = call.properties()
    return Expression(
        "cl.CommandQueue", arguments + [f"properties={syntax.list_of(properties)}"] * bool(properties)
    )


def _buffer(call: Arguments) -> Expression:
    if "properties" in call.function.index and call.properties():
        raise call.refusal("list of properties")
    size = call.value("size")
    if not size and call["host_ptr"]:
        raise call.refusal("size")
    contents = call.host_buffer(size) or [call.number("size")]
    return Expression("cl.Buffer", [call.handle("context"), call.number("flags"), *contents])


def _sub_buffer(call: Arguments) -> Expression:
    if call.value("buffer_create_type") != CL.BUFFER_CREATE_TYPE_REGION:
        raise call.refusal("buffer_create_type")
    region = call.field_numbers("buffer_create_info")
    return Expression(f"{call.handle('buffer')}.get_sub_region", region + call.optional("flags", "flags"))


def _image(call: Arguments) -> Expression:
    if "image_desc" in call.function.index:
        fields = call.fields("image_desc")
    else:
        kind = CL.MEM_OBJECT_IMAGE3D if "image_depth" in call.function.index else CL.MEM_OBJECT_IMAGE2D
        fields = {name: call[name] for name in call.function.index} | {"image_type": s.Number(kind, "")}
    size = {
        name.removeprefix("image_"): field.value
        for name, field in fields.items()
        if isinstance(field, s.Number)
    }
    pitches = size["row_pitch"], size.get("slice_pitch", 0)
    has_buffer = fields.get("buffer") is not None
    if (
        size["type"] not in _SHAPES
        or has_buffer != (size["type"] == CL.MEM_OBJECT_IMAGE1D_BUFFER)
        or (any(pitches) and not call["host_ptr"])
        or size.get("num_mip_levels")
        or size.get("num_samples")
        or ("properties" in call.function.index and call.properties())
    ):
        raise call.refusal("kind of image")
    arguments = [
        call.handle("context"),
        call.number("flags"),
        f"cl.ImageFormat({', '.join(call.field_numbers('image_format'))})",
        f"shape={tuple(size[name] for name in _SHAPES[size['type']].split())}",
        *[f"pitches={pitches}"] * any(pitches),
        *call.host_buffer(),
        *["is_array=True"] * ("array_size" in _SHAPES[size["type"]]),
        *([f"buffer={call.handle_of(fields['buffer'], 'mem', 'buffer')}"] if has_buffer else []),
    ]
    return Expression("cl.create_image", arguments)


def _info_of(noun: str) -> Translation:
    """Only pyopencl's images and pipes have these methods."""

    def translate(call: Arguments) -> Expression:
        if not call.was_made_by(noun.lower(), f"clCreate{noun}"):
            raise call.refusal(noun.lower())
        return _method(f"get_{noun.lower()}_info", "param_name")(call)

    return translate


def _svm(call: Arguments) -> Expression:
    arguments = _plain(call, ("context", "flags", "size"))
    return Expression("cl.svm_empty", [*arguments, "np.uint8", f"alignment={call.number('alignment')}"])


def whole_array(call: Arguments, operand: s.Operand, kind: str) -> str:
    """The map or the SVM allocation whose first byte this is."""
    name = call.handle_of(operand, kind, "pointer")
    if not (isinstance(operand, Ref) and call.unit.is_array(operand.name)):
        raise call.refusal("pointer")
    return name


def _source_program(call: Arguments) -> Expression:
    texts = [item.data for item in call.items("strings") if isinstance(item, s.Text)]
    if not texts or len(texts) != len(call.items("strings")) or any(0 in text for text in texts):
        raise call.refusal("source")
    return Expression("cl.Program", [call.handle("context"), call.unit.text(b"".join(texts), "source")])


def _il_program(call: Arguments) -> Expression:
    if not isinstance(il := call["il"], s.Block) or not spirv_in(il.memory) or il.memory.readable is not None:
        raise call.refusal("il")
    return Expression("cl.Program", [call.handle("context"), f"{memory.block(call.unit, il)}.tobytes()"])


def _binary_program(call: Arguments) -> Expression:
    binaries = []
    for item in call.items("binaries"):
        if isinstance(item, s.Block) and item.memory.readable is None:
            binaries.append(f"{memory.block(call.unit, item)}.tobytes()")
        else:
            name = call.handle_of(item, "binary", "binary")
            is_direct = isinstance(item, Ref) and item.name in call.unit.made_directly
            binaries.append(name + ".raw" * is_direct)
    lengths = call["lengths"]
    if not isinstance(lengths, s.Array) or s.Number(0, "size_t") in lengths.items:
        raise call.refusal("length")
    return Expression(
        "cl.Program", [*_plain(call, ("context", "device_list")), call.collected("binaries", binaries)]
    )


def _build_arguments(call: Arguments) -> list[str]:
    return call.options() + call.optional_handles("devices", "device_list")


def _compile(call: Arguments) -> Expression:
    call.unit.hides_warnings = True
    pairs = zip(call.items("header_include_names"), call.items("input_headers"), strict=True)
    headers = [
        f"({call.text(name, 'header')}, {call.handle_of(header, 'program', 'header')})"
        for name, header in pairs
    ]
    arguments = _build_arguments(call) + (
        [f"headers={call.collected('headers', headers)}"] if headers else []
    )
    return Expression(f"{call.handle('program')}.compile", arguments)


def _kernel_argument(call: Arguments) -> Expression:
    operand, size = call["arg_value"], call.value("arg_size")
    if operand is None:
        value = f"cl.LocalMemory({size})"
    elif isinstance(operand, s.Array):
        item = operand.items[0]
        kind = call.unit.kind(item.name) if isinstance(item, Ref) else ""
        if kind not in ("mem", "sampler", "queue") or (size != 8 and not call.step.checked):
            raise call.refusal("arg_value")
        value = call.handle_of(item, kind, "arg_value")
    else:
        value = call.value_or_memory("arg_value", size, "value")
    return Expression(f"{call.handle('kernel')}.set_arg", [call.number("arg_index"), value])


def _user_event_status(call: Arguments) -> Expression:
    if not call.was_made_by("event", "clCreateUserEvent"):
        raise call.refusal("event")
    return _method("set_status", "execution_status")(call)


def _event_callback(call: Arguments) -> Expression:
    address = call["pfn_notify"]
    if not isinstance(address, s.CallbackAddress):
        raise call.refusal("callback")
    has_lane = address.name in call.unit.survey.callback_lanes
    if has_lane and call.unit.style is Style.MIXED:
        raise Inexpressible("pyopencl would run the callback later, on a thread of its own")
    function = call.unit.callback(address) if has_lane else "lambda status: None"
    return Expression(
        f"{call.handle('event')}.set_callback", [call.number("command_exec_callback_type"), function]
    )


def retain(call: Arguments) -> Expression:
    param = call.function.params[0]
    return Expression(f"cl.{CLASSES[param.of]}.from_int_ptr", [f"{call.handle(param.name)}.int_ptr"])


_SIMPLE_QUERIES = "Platform Device Context CommandQueue MemObject Sampler Program Kernel Event"

OBJECTS: dict[str, Translation] = {
    **{f"clGet{noun}Info": _method("get_info", "param_name") for noun in _SIMPLE_QUERIES.split()},
    "clGetImageInfo": _info_of("Image"),
    "clGetPipeInfo": _info_of("Pipe"),
    "clGetProgramBuildInfo": _method("get_build_info", "device", "param_name"),
    "clGetKernelArgInfo": _method("get_arg_info", "arg_index", "param_name"),
    "clGetKernelWorkGroupInfo": _method("get_work_group_info", "param_name", "device"),
    "clGetEventProfilingInfo": _method("get_profiling_info", "param_name"),
    "clGetPlatformIDs": _function("get_platforms"),
    "clGetDeviceIDs": _method("get_devices", "device_type"),
    "clGetDeviceAndHostTimer": _method("device_and_host_timer"),
    "clGetHostTimer": _method("host_timer"),
    "clGetSupportedImageFormats": _function("get_supported_image_formats", "context", "flags", "image_type"),
    "clCreateSubDevices": lambda call: Expression(
        f"{call.handle('in_device')}.create_sub_devices", [syntax.list_of(call.properties())]
    ),
    "clCreateContext": _context,
    "clCreateContextFromType": _context,
    "clCreateCommandQueue": _queue,
    "clCreateCommandQueueWithProperties": _queue,
    "clSetDefaultDeviceCommandQueue": _method("set_default_device_command_queue", "device", "command_queue"),
    "clFlush": _method("flush"),
    "clFinish": _method("finish"),
    "clCreateBuffer": _buffer,
    "clCreateBufferWithProperties": _buffer,
    "clCreateSubBuffer": _sub_buffer,
    **{f"clCreateImage{suffix}": _image for suffix in ("", "WithProperties", "2D", "3D")},
    "clCreatePipe": _function("Pipe", "context", "flags", "pipe_packet_size", "pipe_max_packets"),
    "clSVMAlloc": _svm,
    "clSVMFree": lambda call: Expression(f"{whole_array(call, call['svm_pointer'], 'svm')}.base.release", []),
    "clCreateSampler": _function("Sampler", "context", "normalized_coords", "addressing_mode", "filter_mode"),
    "clCreateSamplerWithProperties": lambda call: Expression(
        "cl.Sampler", [call.handle("context"), syntax.list_of(call.properties("sampler_properties"))]
    ),
    "clCreateProgramWithSource": _source_program,
    "clCreateProgramWithBinary": _binary_program,
    "clCreateProgramWithIL": _il_program,
    "clBuildProgram": lambda call: Expression(f"{call.handle('program')}.build", _build_arguments(call)),
    "clCompileProgram": _compile,
    "clLinkProgram": lambda call: Expression(
        "cl.link_program", _plain(call, ("context", "input_programs")) + _build_arguments(call)
    ),
    "clUnloadPlatformCompiler": _function("unload_platform_compiler", "platform"),
    "clCreateKernel": lambda call: Expression(
        "cl.Kernel", [call.handle("program"), call.text(call["kernel_name"], "kernel_name")]
    ),
    "clCreateKernelsInProgram": _method("all_kernels"),
    "clCloneKernel": _method("clone"),
    "clSetKernelArg": _kernel_argument,
    "clSetKernelArgSVMPointer": lambda call: Expression(
        f"{call.handle('kernel')}.set_arg", [call.number("arg_index"), call.svm("arg_value")]
    ),
    "clWaitForEvents": _function("wait_for_events", "event_list"),
    "clCreateUserEvent": _function("UserEvent", "context"),
    "clSetUserEventStatus": _user_event_status,
    "clSetEventCallback": _event_callback,
}
