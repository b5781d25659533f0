"""What the table can say about a function and its parameters."""

import enum
from dataclasses import dataclass, field

from clmin.api.constants import BITFIELDS, CL


class Kind(enum.Enum):
    """How a parameter is recorded, stored and passed again."""

    NUMBER = enum.auto()  # `of` names its group of constants, if it has one
    HANDLE = enum.auto()  # `of` is the kind of object
    HANDLES = enum.auto()
    SIZES = enum.auto()  # an array of size_t
    STRUCT = enum.auto()  # `of` is a key of STRUCTS
    PROPERTIES = enum.auto()  # a list that ends in 0; `of` is the element type
    STRING = enum.auto()
    STRINGS = enum.auto()
    BINARIES = enum.auto()
    LENGTHS = enum.auto()  # the lengths of the STRINGS or BINARIES parameter named by `of`
    HOST = enum.auto()  # host memory, as long as `extent` says
    SVM = enum.auto()  # an address in shared virtual memory, which may have been freed
    SVMS = enum.auto()
    MAPPED = enum.auto()  # what an earlier map returned
    KERNEL_ARG = enum.auto()  # bytes, or a handle
    CALLBACK = enum.auto()  # `of` is a key of CALLBACKS
    USER_DATA = enum.auto()  # only whether it is null is kept
    OPAQUE = enum.auto()  # means nothing outside the application; replayed as null or 0
    OUT = enum.auto()  # room for `count` values of type `of`
    OUT_HANDLES = enum.auto()
    INFO = enum.auto()  # room for the answer to a query
    ERRCODE = enum.auto()


class Access(enum.Flag):
    NONE = 0
    READ = 1
    WRITE = 2


class Role(enum.Enum):
    QUERY = enum.auto()  # changes nothing in the driver
    CREATE = enum.auto()
    RETAIN = enum.auto()
    RELEASE = enum.auto()
    BUILD = enum.auto()
    ENQUEUE = enum.auto()
    WAIT = enum.auto()
    CHANGE = enum.auto()  # changes the object that is its first parameter
    HOST = enum.auto()  # not OpenCL: something the application did between calls


class Effect(enum.StrEnum):
    """What a function does beyond its role. Code outside this package asks for these, and not for names."""

    FINDS_PLATFORMS = enum.auto()
    FINDS_DEVICES = enum.auto()
    TAKES_INITIAL_DATA = enum.auto()  # a buffer of `size` bytes, which `flags` and `host_ptr` can fill
    TAKES_SOURCE = enum.auto()  # in `strings`
    TAKES_CODE = enum.auto()  # a binary or IL, which cannot be edited as data
    RETURNS_CODE = enum.auto()
    COMPILES = enum.auto()
    NEEDS_BUILD = enum.auto()  # of each program that it is given
    MAKES_KERNELS = enum.auto()  # the one called `kernel_name`, or without that parameter all
    SETS_ARGUMENT = enum.auto()  # number `arg_index` of `kernel`
    SETS_KERNEL_INFO = enum.auto()  # under `param_name`; a launch needs it like an argument
    COPIES_ARGUMENTS = enum.auto()
    NEEDS_ARGUMENTS = enum.auto()  # of `kernel`, though it does not launch it
    LAUNCHES = enum.auto()
    MAPS = enum.auto()  # returns the address, or maps the one in its SVM parameter
    UNMAPS = enum.auto()  # the address in its MAPPED parameter
    ORDERS = enum.auto()  # later commands of its queue come after earlier ones, or after its events
    COMPLETES = enum.auto()  # a user event
    TELLS_STATUS = enum.auto()  # of an event
    TELLS_TIMES = enum.auto()  # of an event, and is refused until that is complete
    FLUSHES = enum.auto()  # its queue, without waiting
    SHARES_WITH_HOST = enum.auto()  # the host may use what it allocates, with no map
    HIDES_FROM_HOST = enum.auto()  # the host may never use what it allocates
    WAITS_FOR_USERS = enum.auto()  # of the memory that it frees
    RECORDS = enum.auto()  # its `counterpart` into `command_buffer`, to take effect at each enqueue
    FINALIZES = enum.auto()  # `command_buffer`
    RUNS_RECORDED = enum.auto()  # the commands of `command_buffer`


@dataclass(frozen=True)
class Extent:
    """How far an access reaches: a rule of `api.extents`, applied to the named parameters."""

    rule: str
    operands: tuple[str, ...]


@dataclass(frozen=True)
class Param:
    name: str
    ctype: str
    kind: Kind
    of: str = ""
    count: str | int = 1  # elements: a number, or the parameter that gives it
    extent: Extent | None = None
    access: Access = Access.NONE
    count_ret: str = ""  # the parameter through which the driver says how many it wrote
    is_optional: bool = False  # a trace may leave it out


@dataclass(frozen=True)
class Addition:
    """A parameter that earlier revisions of an extension lack. A trace has it all the same."""

    param: str
    revision: tuple[int, int, int]

    @property
    def version(self) -> int:
        """As a device reports it."""
        major, minor, patch = self.revision
        return major << 22 | minor << 12 | patch


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    role: Role
    params: tuple[Param, ...]
    returns: str = "cl_int"
    creates: str = ""  # the kind of object returned; "map" and "svm" are addresses
    version: int = 100
    removed: int = 0  # the first version that need not have it
    extension: str = ""  # the extension that has it; such a function is looked up, and never linked
    effects: frozenset[Effect] = frozenset()
    twin_of: str = ""  # the core function that this extension function mirrors
    counterpart: str = ""  # the core function that does the same work, with other parameters
    addition: Addition | None = None
    blocking: str = ""  # the parameter that makes the call wait for its command
    note: str = ""  # C statement with which the recorder keeps track of what a successful call did
    index: dict[str, int] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "index", {param.name: i for i, param in enumerate(self.params)})

    def __repr__(self) -> str:
        return self.name

    @property
    def core_name(self) -> str:
        return self.twin_of or self.name

    @property
    def has_status(self) -> bool:
        return self.returns == "cl_int" or bool(self.param_of(Kind.ERRCODE))

    @property
    def earlier_params(self) -> tuple[Param, ...]:
        """Those that it had before its `addition`."""
        return tuple(param for param in self.params if not self.addition or param.name != self.addition.param)

    def param(self, name: str) -> Param:
        return self.params[self.index[name]]

    def param_of(self, kind: Kind) -> str:
        """The name of its first parameter of that kind, or ""."""
        return next((param.name for param in self.params if param.kind is kind), "")


_KINDS = ("platform", "device", "context", "queue", "mem", "sampler", "program", "kernel", "event")
_ODD_NAMES = {"platform": "cl_platform_id", "device": "cl_device_id", "queue": "cl_command_queue"}
CORE_HANDLE_TYPES = {kind: _ODD_NAMES.get(kind, f"cl_{kind}") for kind in _KINDS}
HANDLE_TYPES = CORE_HANDLE_TYPES | {"command_buffer": "cl_command_buffer_khr"}
# All that a driver hands out through a parameter, and is later given back.
OBJECT_TYPES = HANDLE_TYPES | {"sync_point": "cl_sync_point_khr", "device_address": "char *"}
# The types that a repro must define, since a vendor's headers may lack them.
EXTENSION_TYPES = {
    "cl_command_buffer_khr": "struct _cl_command_buffer_khr *",
    "cl_sync_point_khr": "cl_uint",
    "cl_mutable_command_khr": "struct _cl_mutable_command_khr *",
}

# The parameters of each kind of callback; `user_data` comes last, except for native kernels.
CALLBACKS = {
    "error": ("const char *text", "const void *details", "size_t size", "void *user_data"),
    "context": ("cl_context object", "void *user_data"),
    "mem": ("cl_mem object", "void *user_data"),
    "program": ("cl_program object", "void *user_data"),
    "event": ("cl_event object", "cl_int status", "void *user_data"),
    "svm_free": ("cl_command_queue object", "cl_uint count", "void **pointers", "void *user_data"),
    "native": ("void *args",),
}


def c_type(param: Param) -> str:
    if param.kind is Kind.CALLBACK:
        return f"void (CL_CALLBACK *)({', '.join(CALLBACKS[param.of])})"
    return param.ctype


def _fields(ctype: str, names: str) -> tuple[Param, ...]:
    return tuple(Param(name, ctype, Kind.NUMBER, ctype) for name in names.split())


STRUCTS: dict[str, tuple[Param, ...]] = {
    "cl_buffer_region": _fields("size_t", "origin size"),
    "cl_image_format": (
        *_fields("cl_channel_order", "image_channel_order"),
        *_fields("cl_channel_type", "image_channel_data_type"),
    ),
    "cl_image_desc": (
        *_fields("cl_mem_object_type", "image_type"),
        *_fields("size_t", "image_width image_height image_depth image_array_size"),
        *_fields("size_t", "image_row_pitch image_slice_pitch"),
        *_fields("cl_uint", "num_mip_levels num_samples"),
        Param("buffer", "cl_mem", Kind.HANDLE, "mem"),
    ),
}

# Queries whose answer is one object, or a list of them.
HANDLE_QUERIES: dict[int, str] = {
    CL.DEVICE_PLATFORM: "platform",
    **dict.fromkeys((CL.DEVICE_PARENT_DEVICE, CL.QUEUE_DEVICE), "device"),
    **dict.fromkeys((CL.CONTEXT_DEVICES, CL.PROGRAM_DEVICES), "device"),
    **dict.fromkeys((CL.QUEUE_CONTEXT, CL.MEM_CONTEXT, CL.SAMPLER_CONTEXT), "context"),
    **dict.fromkeys((CL.PROGRAM_CONTEXT, CL.KERNEL_CONTEXT, CL.EVENT_CONTEXT), "context"),
    **dict.fromkeys((CL.QUEUE_DEVICE_DEFAULT, CL.EVENT_COMMAND_QUEUE), "queue"),
    **dict.fromkeys((CL.MEM_ASSOCIATED_MEMOBJECT, CL.IMAGE_BUFFER), "mem"),
    CL.KERNEL_PROGRAM: "program",
    CL.MEM_ALLOC_DEVICE_INTEL: "device",
    CL.MEM_DEVICE_ADDRESS_EXT: "device_address",
    CL.COMMAND_BUFFER_QUEUES_KHR: "queue",
    CL.COMMAND_BUFFER_CONTEXT_KHR: "context",
}

_ALWAYS_64 = {
    "cl_ulong",
    "cl_properties",
    "cl_queue_properties",
    "cl_mem_properties",
    "cl_sampler_properties",
    *BITFIELDS,
}
_POINTER_SIZED = {
    "size_t",
    "cl_context_properties",
    "cl_device_partition_property",
    "cl_pipe_properties",
    "cl_mutable_command_khr",
    *HANDLE_TYPES.values(),
}


def width_of(ctype: str) -> int:
    """Bytes in a value of the type, or 0 for a type that is as wide as a pointer."""
    if ctype in _POINTER_SIZED or "*" in ctype:
        return 0
    return 8 if ctype in _ALWAYS_64 or ctype == "cl_image_format" else 4
