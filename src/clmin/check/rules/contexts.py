"""Contexts, their devices, and what is made in one with no more than settings: queues and samplers."""

from clmin.api import error_lists as must
from clmin.api.constants import CL
from clmin.check.model.objects import Context, Object, Queue
from clmin.check.model.order import Timeline
from clmin.check.model.state import State
from clmin.check.rules.handles import check_handle
from clmin.check.rules.properties import properties_of
from clmin.trace.model import Call


def create_context(state: State, call: Call) -> None:
    given, devices = properties_of(state, call), tuple(dict.fromkeys(call.objects("devices")))
    platform = given.get(CL.CONTEXT_PLATFORM)
    if platform in (None, 0) and CL.CONTEXT_PLATFORM in given:
        state.broken(must.CONTEXT_PLATFORM, call, "properties", "CL_CONTEXT_PLATFORM is null.")
    elif platform is not None:
        check_handle(state, call, "properties", platform, "platform", must.CONTEXT_PLATFORM)
    else:
        state.skip(call, must.CONTEXT_PLATFORM)
    if call.returned:
        state.add(Context(call.returned, "context")).devices = devices
        state.facts.has_one_device &= len(devices) == 1


def check_devices(state: State, call: Call) -> None:
    """For a call whose first object is a context or belongs to one, and that names devices."""
    subject = state.find(call.args[0], Object)
    context = subject.context or subject if subject else None
    devices = context.devices if isinstance(context, Context) else ()
    named = call.objects("device") + call.objects("device_list")
    for name in named:
        device = state.objects.get(name)
        if devices and name not in devices and device and device.kind == "device" and not device.parent:
            message = f"{name} is not one of the devices of {context and context.name}."
            state.broken(must.OWN_DEVICE, call, name, message, "Create the context with this device.")
    # A program need not be for all devices of its context.
    if not set(named).issubset(devices) or (subject is not context and len(devices) != 1):
        state.skip(call, must.OWN_DEVICE)


def create_queue(state: State, call: Call) -> None:
    given = properties_of(state, call).get(CL.QUEUE_PROPERTIES, call["properties"])
    flags = given if isinstance(given, int) else 0
    if flags & ~CL.QUEUE_PROFILING_ENABLE:
        state.skip(call, must.QUEUE_FEATURES)
    if call.returned:
        queue = state.add(Queue(call.returned, "queue", state.find(call["context"], Object)))
        queue.device = call.object("device")
        queue.is_profiled = bool(flags & CL.QUEUE_PROFILING_ENABLE)
        queue.is_on_device = bool(flags & CL.QUEUE_ON_DEVICE)
        queue.timeline = Timeline(queue.name, in_order=not flags & CL.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        state.timelines.append(queue.timeline)


def ask_about_queue(state: State, call: Call) -> None:
    queue = state.find(call.args[0], Queue)
    if queue and call["param_name"] == CL.QUEUE_SIZE and not queue.is_on_device:
        state.broken(must.SIZED_QUEUE, call, queue.name, f"{queue.name} is a host's queue, and has no size.")


def create_sampler(state: State, call: Call) -> None:
    given = properties_of(state, call)
    is_normalised = call.get("normalized_coords") != 0 and given.get(CL.SAMPLER_NORMALIZED_COORDS) != 0
    mode = given.get(CL.SAMPLER_ADDRESSING_MODE, call.get("addressing_mode"))
    if not is_normalised and mode in (CL.ADDRESS_REPEAT, CL.ADDRESS_MIRRORED_REPEAT):
        message = "The sampler repeats the image, which is defined only for normalised coordinates."
        state.broken(
            must.REPEATS,
            call,
            call.returned,
            message,
            "Use normalised coordinates, or a clamping address mode.",
            is_sure=False,
        )
