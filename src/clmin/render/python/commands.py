"""pyopencl's way to enqueue each command."""

from clmin.plan import steps as s
from clmin.render.python.arguments import Arguments, Expression
from clmin.render.python.objects import Translation, whole_array
from clmin.trace.values import Ref


def _transfer(call: Arguments, device: str, host: str, *more: str) -> Expression:
    ends = (host, device) if "Read" in call.function.name else (device, host)
    return call.command(
        "cl.enqueue_copy", *ends, *more, *call.blocking(), waits_when_dropped=bool(call.blocking())
    )


def _buffer_transfer(call: Arguments) -> Expression:
    offset = call.optional("src_offset" if "Read" in call.function.name else "dst_offset", "offset")
    return _transfer(call, call.handle("buffer"), call.memory("ptr", call.value("size")), *offset)


def _rect_transfer(call: Arguments) -> Expression:
    return _transfer(
        call,
        call.handle("buffer"),
        call.memory("ptr"),
        *call.named_sizes("buffer_origin", "host_origin", "region"),
        *call.pitches("buffer_pitches", "buffer_row_pitch", "buffer_slice_pitch"),
        *call.pitches("host_pitches", "host_row_pitch", "host_slice_pitch"),
    )


def _image_transfer(call: Arguments) -> Expression:
    prefix = "" if "row_pitch" in call.function.index else "input_"
    pitches = call.pitches("pitches", f"{prefix}row_pitch", f"{prefix}slice_pitch")
    return _transfer(
        call, call.handle("image"), call.memory("ptr"), *call.named_sizes("origin", "region"), *pitches
    )


def _copy(call: Arguments, *more: str) -> Expression:
    source, destination = (call.handle(param.name) for param in call.function.params[1:3])
    return call.command("cl.enqueue_copy", destination, source, *more)


def _copy_buffer(call: Arguments) -> Expression:
    offsets = call.optional("src_offset", "src_offset") + call.optional("dst_offset", "dst_offset")
    return _copy(call, f"byte_count={call.number('size')}", *offsets)


def _copy_rect(call: Arguments) -> Expression:
    return _copy(
        call,
        *call.named_sizes("src_origin", "dst_origin", "region"),
        *call.pitches("src_pitches", "src_row_pitch", "src_slice_pitch"),
        *call.pitches("dst_pitches", "dst_row_pitch", "dst_slice_pitch"),
    )


def _copy_between(origin: str, offset: str) -> Translation:
    return lambda call: _copy(
        call, f"offset={call.number(offset)}", f"origin={call.sizes(origin)}", *call.named_sizes("region")
    )


def _pattern(call: Arguments) -> str:
    return call.value_or_memory("pattern", call.value("pattern_size"), "pattern")


def _map_buffer(call: Arguments) -> Expression:
    where = call.number("map_flags"), call.number("offset"), call.number("size")
    return call.command("cl.enqueue_map_buffer", call.handle("buffer"), *where, "np.uint8", *call.blocking())


def _map_image(call: Arguments) -> Expression:
    # Only the driver knows the size of the mapping, so the array is as long as the host needs it to be.
    length = max(call.unit.survey.reach[call.step.result], 1)
    where = call.number("map_flags"), call.sizes("origin"), call.sizes("region"), f"({length},)"
    return call.command("cl.enqueue_map_image", call.handle("image"), *where, "np.uint8", *call.blocking())


def _unmap(call: Arguments) -> Expression:
    pointer = call["mapped_ptr"]
    mapped = whole_array(call, pointer, "map")
    if not isinstance(pointer, Ref) or call.unit.mapped_objects.get(pointer.name) != call["memobj"]:
        raise call.refusal("memobj")
    return call.command(f"{mapped}.base.release")


def _launch(call: Arguments) -> Expression:
    local = call.sizes("local_work_size") if call.items("local_work_size") else "None"
    offset = [call.sizes("global_work_offset")] if call.items("global_work_offset") else []
    return call.command(
        "cl.enqueue_nd_range_kernel", call.handle("kernel"), call.sizes("global_work_size"), local, *offset
    )


def _svm_copy(call: Arguments) -> Expression:
    ends = (call.svm(name, call.value("size")) for name in ("dst_ptr", "src_ptr"))
    return call.command("cl.enqueue_copy", *ends, *call.blocking())


def svm_map_name(call: Arguments) -> str:
    """pyopencl unmaps through the object that its map returned."""
    pointer, names = call["svm_ptr"], call.unit.svm_maps
    if not isinstance(pointer, Ref) or pointer.name in call.unit.svm_without_map_object:
        raise call.refusal("svm_ptr")
    if pointer not in names:
        names[pointer] = call.unit.names.fresh("svm_map")
    return names[pointer]


def _svm_free(call: Arguments) -> Expression:
    pointers: tuple[s.Operand, ...] = call.items("svm_pointers")
    # pyopencl takes this for a clean-up, and crashes if it fails.
    if len(pointers) != 1 or not call.step.checked:
        raise call.refusal("list of pointers")
    return call.command(f"{whole_array(call, pointers[0], 'svm')}.base.enqueue_release")


_COMMANDS: dict[str, Translation] = {
    "ReadBuffer": _buffer_transfer,
    "WriteBuffer": _buffer_transfer,
    "ReadBufferRect": _rect_transfer,
    "WriteBufferRect": _rect_transfer,
    "ReadImage": _image_transfer,
    "WriteImage": _image_transfer,
    "CopyBuffer": _copy_buffer,
    "CopyBufferRect": _copy_rect,
    "CopyImage": lambda call: _copy(
        call, *call.named_sizes("src_origin", "region"), f"dest_origin={call.sizes('dst_origin')}"
    ),
    "CopyImageToBuffer": _copy_between("src_origin", "dst_offset"),
    "CopyBufferToImage": _copy_between("dst_origin", "src_offset"),
    "FillBuffer": lambda call: call.command(
        "cl.enqueue_fill_buffer",
        call.handle("buffer"),
        _pattern(call),
        call.number("offset"),
        call.number("size"),
    ),
    "FillImage": lambda call: call.command(
        "cl.enqueue_fill_image",
        call.handle("image"),
        call.memory("fill_color", stem="color"),
        call.sizes("origin"),
        call.sizes("region"),
    ),
    "MapBuffer": _map_buffer,
    "MapImage": _map_image,
    "UnmapMemObject": _unmap,
    "MigrateMemObjects": lambda call: call.command(
        "cl.enqueue_migrate_mem_objects", call.handles("mem_objects"), *call.optional("flags", "flags")
    ),
    "NDRangeKernel": _launch,
    "Task": lambda call: call.command("cl.enqueue_nd_range_kernel", call.handle("kernel"), "(1,)", "(1,)"),
    "Marker": lambda call: call.command("cl.enqueue_marker"),
    "MarkerWithWaitList": lambda call: call.command("cl.enqueue_marker"),
    "Barrier": lambda call: call.command("cl.enqueue_barrier"),
    "BarrierWithWaitList": lambda call: call.command("cl.enqueue_barrier"),
    "WaitForEvents": lambda call: call.command(
        "cl.enqueue_barrier", f"wait_for={call.handles('event_list')}"
    ),
    "SVMFree": _svm_free,
    "SVMMemcpy": _svm_copy,
    "SVMMemFill": lambda call: call.command(
        "cl.enqueue_svm_memfill", call.svm("svm_ptr", call.value("size")), _pattern(call)
    ),
    "SVMMap": lambda call: call.command(
        f"{call.svm('svm_ptr', call.value('size'))}.map", call.number("flags"), *call.blocking()
    ),
    "SVMUnmap": lambda call: call.command(f"{svm_map_name(call)}.release"),
}
COMMANDS = {f"clEnqueue{name}": translation for name, translation in _COMMANDS.items()}
