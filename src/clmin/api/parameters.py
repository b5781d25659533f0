"""The vocabulary in which the function table is written."""

from clmin.api.model import HANDLE_TYPES, OBJECT_TYPES, Access, Extent, Kind, Param

Params = tuple[Param, ...]


def number(ctype: str, name: str, group: str = "") -> Param:
    return Param(name, ctype, Kind.NUMBER, group or ctype)


def uint(name: str) -> Param:
    return number("cl_uint", name)


def sizes(names: str) -> Params:
    return tuple(number("size_t", name) for name in names.split())


def triples(names: str, count: str | int = 3) -> Params:
    return tuple(Param(name, "const size_t *", Kind.SIZES, "size_t", count) for name in names.split())


def extent(text: str) -> Extent | None:
    """Reads "rule operand operand ..."."""
    return Extent(text.split()[0], tuple(text.split()[1:])) if text else None


def handle(kind: str, name: str = "") -> Param:
    return Param(name or kind, HANDLE_TYPES[kind], Kind.HANDLE, kind)


def mem(name: str, access: Access = Access.NONE, reach: str = "") -> Param:
    return Param(name, "cl_mem", Kind.HANDLE, "mem", extent=extent(reach), access=access)


def handles(kind: str, count: str, name: str) -> Params:
    return uint(count), Param(name, f"const {OBJECT_TYPES[kind]} *", Kind.HANDLES, kind, count)


def host(name: str, access: Access, reach: str, ctype: str = "") -> Param:
    ctype = ctype or ("const void *" if access is Access.READ else "void *")
    return Param(name, ctype, Kind.HOST, extent=extent(reach), access=access)


def svm(name: str, access: Access = Access.NONE, reach: str = "", ctype: str = "void *") -> Param:
    return Param(name, ctype, Kind.SVM, extent=extent(reach), access=access)


def svms(ctype: str) -> Params:
    return uint("num_svm_pointers"), Param("svm_pointers", ctype, Kind.SVMS, count="num_svm_pointers")


def string(name: str) -> Param:
    return Param(name, "const char *", Kind.STRING)


def optional_string(name: str) -> Param:
    return Param(name, "const char *", Kind.STRING, is_optional=True)


def strings(name: str, count: str) -> Param:
    return Param(name, "const char **", Kind.STRINGS, count=count)


def lengths(of: str, count: str) -> Param:
    return Param("lengths", "const size_t *", Kind.LENGTHS, of, count)


def struct(ctype: str, name: str, passed_as: str = "") -> Param:
    return Param(name, passed_as or f"const {ctype} *", Kind.STRUCT, ctype)


def properties(ctype: str, name: str = "properties") -> Param:
    return Param(name, f"const {ctype} *", Kind.PROPERTIES, ctype)


def callback(signature: str, name: str = "pfn_notify") -> Params:
    return Param(name, "void (*)", Kind.CALLBACK, signature), Param("user_data", "void *", Kind.USER_DATA)


def opaque(ctype: str, name: str) -> Param:
    return Param(name, ctype, Kind.OPAQUE)


def out(ctype: str, name: str, count: str | int = 1) -> Param:
    return Param(name, f"{ctype} *", Kind.OUT, ctype, count)


def out_handles(kind: str, count: str, name: str, count_ret: str) -> Params:
    array = Param(name, f"{HANDLE_TYPES[kind]} *", Kind.OUT_HANDLES, kind, count, count_ret=count_ret)
    return uint(count), array, out("cl_uint", count_ret)


CONTEXT = handle("context")
DEVICE = handle("device")
EVENT = handle("event")
KERNEL = handle("kernel")
PLATFORM = handle("platform")
PROGRAM = handle("program")
QUEUE = handle("queue", "command_queue")
COMMAND_BUFFER = handle("command_buffer")
SIZE = number("size_t", "size")
MEM_FLAGS = number("cl_mem_flags", "flags")
IMAGE_FORMAT = struct("cl_image_format", "image_format")
DEVICE_LIST = handles("device", "num_devices", "device_list")
EVENT_LIST = handles("event", "num_events", "event_list")
ERRCODE = Param("errcode_ret", "cl_int *", Kind.ERRCODE)
NEW_EVENT = Param("event", "cl_event *", Kind.OUT_HANDLES, "event")
WAIT_LIST = handles("event", "num_events_in_wait_list", "event_wait_list")
SYNC_POINTS = (
    *handles("sync_point", "num_sync_points_in_wait_list", "sync_point_wait_list"),
    Param("sync_point", "cl_sync_point_khr *", Kind.OUT_HANDLES, "sync_point"),
)
ANSWER = (
    number("size_t", "param_value_size"),
    Param("param_value", "void *", Kind.INFO, count="param_value_size", count_ret="param_value_size_ret"),
    out("size_t", "param_value_size_ret"),
)
