"""What the model knows about each object of a trace."""

from collections.abc import Callable
from typing import NamedTuple

from clmin.api.constants import CL
from clmin.check.model.order import Command, Lane, Timeline
from clmin.check.model.storage import Mapping, Span, Storage
from clmin.check.source import Signature, Source
from clmin.trace.model import Call


class Object:
    """A plain Object also stands for a handle of any kind about which nothing more is known."""

    __slots__ = ("context", "count", "counted", "held_by", "holders", "kind", "name", "parent", "released_by")

    def __init__(self, name: str, kind: str, parent: "Object | None" = None) -> None:
        self.name = name
        self.kind = kind
        self.count = 1  # the application's references
        self.counted = True  # False when the trace does not show where those began
        self.holders = 0  # live objects whose parent this is; drivers keep it alive for them
        self.released_by = -1
        self.held_by: Command | None = None  # the latest command that used it while waiting for a user event
        self.parent = parent
        self.context: Object | None = None
        if parent is not None:
            parent.holders += 1
            self.context = parent if parent.kind == "context" else parent.context

    @property
    def alive(self) -> bool:
        return bool(self.count or self.holders)


class Context(Object):
    __slots__ = ("devices",)
    devices: tuple[str, ...]  # empty when the driver chose them


class Queue(Object):
    __slots__ = ("device", "is_on_device", "is_profiled", "timeline")
    device: str
    is_on_device: bool
    is_profiled: bool
    timeline: Timeline


class Event(Object):
    __slots__ = ("command", "status")
    command: Command
    status: int | None  # what a user event was set to

    @property
    def is_user_event(self) -> bool:
        return not self.command.position


class Shape(NamedTuple):
    """An image's layout. Its storage is taken to be packed."""

    type: int
    format: tuple[int, int]
    pixel: int  # 0 for a format of unknown size
    region: tuple[int, int, int]

    @property
    def has_slices(self) -> bool:
        return self.type in (CL.MEM_OBJECT_IMAGE3D, CL.MEM_OBJECT_IMAGE2D_ARRAY, CL.MEM_OBJECT_IMAGE1D_ARRAY)

    def rows_in_slice(self, region: tuple[int, int, int]) -> int:
        return 1 if self.type == CL.MEM_OBJECT_IMAGE1D_ARRAY else region[1]


class View(Object):
    """A range of some storage."""

    __slots__ = ("flags", "loan", "size", "start", "storage")
    storage: Storage
    start: int
    size: int
    flags: int
    loan: "Loan | None"

    def place(self, storage: Storage, start: int, size: int, flags: int) -> None:
        self.storage, self.start, self.size, self.flags = storage, start, size, flags
        self.loan = self.parent.loan if isinstance(self.parent, View) else None


class Mem(View):
    """A buffer, or with a shape an image."""

    __slots__ = ("shape",)
    shape: Shape | None


class Region(View):
    """Memory that pointers refer to. Its kind is "svm", "map", "host" or "device_address"."""

    __slots__ = ("buffer", "is_hidden", "loans", "lost_by", "mapping")

    def __init__(self, name: str, kind: str, size: int, flags: int = 0) -> None:
        super().__init__(name, kind)
        self.place(Storage(name, size, filled=kind != "svm"), 0, size, flags)
        self.mapping: Mapping | None = None
        self.buffer: Mem | None = None  # the one whose device address this is
        self.is_hidden = False  # from the host
        self.loans: list[Loan] = []
        self.lost_by: int | None = None  # the step at which the host took its own memory away

    @property
    def owner(self) -> View:
        """The object that must be alive while a kernel uses the pointer."""
        return self.buffer or self


class Loan:
    """A part of a region that backs an object through CL_MEM_USE_HOST_PTR."""

    __slots__ = ("buffer", "is_used", "is_written", "region", "span")

    def __init__(self, buffer: Mem, region: Region, span: Span) -> None:
        self.buffer, self.region, self.span = buffer, region, span
        self.is_used = self.is_written = False


class ProgramObject(Object):
    """Also a program's binary, which remembers the source that it came from."""

    __slots__ = ("built", "is_building", "launches", "linkable", "options", "origin", "source")

    def __init__(self, name: str, kind: str, parent: Object | None, source: Source | None) -> None:
        super().__init__(name, kind, parent)
        self.source = source
        self.options: str | None = None  # those that the source was compiled with, when known
        self.built = False
        self.linkable = False
        self.is_building = False  # in the background, as far as the application knows
        self.origin = ""  # "source", "binary", "il", "built-in" or "link"
        self.launches: dict[Lane, Command] = {}  # the newest in each queue


class Kernel(Object):
    __slots__ = ("arguments", "declared", "indirect", "options", "signature")

    def __init__(self, name: str, program: Object | None, signature: Signature | None) -> None:
        super().__init__(name, "kernel", program)
        self.signature = signature
        self.options: str | None = None
        self.arguments: dict[int, tuple[Object, ...]] = {}  # the objects that each one refers to
        # Through clSetKernelExecInfo: the memory listed under each name, and the names that allow any.
        self.declared: dict[int, tuple[View, ...]] = {}
        self.indirect: set[int] = set()


class Recorded(NamedTuple):
    command: Call  # as a plain enqueue
    queue: int  # among the buffer's
    waits: list[int]  # among the buffer's commands
    effect: Callable[[Command], None] | None


class CommandBuffer(Object):
    __slots__ = ("commands", "is_finalized", "is_simultaneous", "latest", "queues", "sync_points")

    def __init__(self, name: str, queues: list[Queue], is_simultaneous: bool) -> None:
        super().__init__(name, "command_buffer", queues[0])
        self.queues, self.is_simultaneous = queues, is_simultaneous
        self.is_finalized = False
        self.commands: list[Recorded] = []
        self.sync_points: dict[str, int] = {}  # the index of each one's command
        self.latest: Command | None = None  # the end of its latest enqueue


class Callback(NamedTuple):
    registration: Call
    subject: Object | None
    is_destructor: bool
    command: Command | None = None  # the one whose work the callback does
