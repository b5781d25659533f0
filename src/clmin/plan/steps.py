"""The Plan: everything that a replay or a repro does, with nothing left to decide."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import msgspec

from clmin.api.model import Effect, Function
from clmin.trace.values import Memory, Ref

# Operands: what is passed for one parameter. None is a null pointer; Ref is a variable plus an offset.


class Number(msgspec.Struct, frozen=True):
    value: int
    ctype: str  # a pointer or handle type means an address that the application made up
    spelled: str | None = None  # as constants joined by "|"


class Text(msgspec.Struct, frozen=True):
    """A string; a zero byte follows it."""

    data: bytes


class Array(msgspec.Struct, frozen=True):
    """The address of values that the driver reads, or fills in (the room for binaries)."""

    ctype: str
    items: tuple["Operand", ...]


class Struct(msgspec.Struct, frozen=True):
    """The address of one of `api.model.STRUCTS`."""

    ctype: str
    fields: tuple["Operand", ...]


class Block(msgspec.Struct, frozen=True):
    """The address of host memory. A block in a loop is allocated and filled once.

    `memory.name`, if any, becomes a variable. With `memory.readable`, or when the plan has guard
    pages, the block ends at an unreadable page; `memory.page_offset` fixes its alignment.
    """

    memory: Memory
    outlives_call: bool


class Room(msgspec.Struct, frozen=True):
    """The address of `count` zeroed values for the driver to fill in.

    Afterwards each of `binds` that is not None becomes a variable holding that element, unless the
    element is null. With `name`, the array itself becomes a variable.
    """

    ctype: str
    count: int
    binds: tuple[str | None, ...] = ()
    name: str = ""


class BinaryRoom(msgspec.Struct, frozen=True):
    """Allocates as many bytes as element `index` of the named Room says, for a program binary."""

    name: str
    sizes: str
    index: int


class BinaryLength(msgspec.Struct, frozen=True):
    """The size of the BinaryRoom with that name."""

    name: str


class CallbackAddress(msgspec.Struct, frozen=True):
    """A function that runs the lane of that name, or does nothing if the plan has no such lane."""

    signature: str  # a key of `api.model.CALLBACKS`
    name: str


class ErrorCode(msgspec.Struct, frozen=True):
    """The address of the call's error code."""


Operand: TypeAlias = (
    "Number | Ref | Text | Array | Struct | Block | Room | BinaryRoom | BinaryLength"
    " | CallbackAddress | ErrorCode | None"
)

# Steps


class Invoke(msgspec.Struct, frozen=True):
    """Calls OpenCL. A function with an `addition` is called as the platform's devices have it."""

    call_id: int
    function: Function
    operands: tuple[Operand, ...]
    result: str = ""  # the variable for what it returns
    checked: bool = False  # an error ends the run with SETUP_FAILED
    polls: bool = False  # a query of an event's status or times, repeated until its command has ended
    expected: int | None = None  # any other status ends the run with FAILED, printing "wrong result: ..."
    platform: str = ""  # the variable of the one on which an extension function is looked up

    @property
    def has_status(self) -> bool:
        """Whether the caller gets an error code, as the result or through a pointer."""
        return self.function.returns == "cl_int" or ErrorCode() in self.operands

    @property
    def polls_status(self) -> bool:
        return self.polls and Effect.TELLS_STATUS in self.function.effects


class FindPlatform(msgspec.Struct, frozen=True):
    """Sets a variable to the platform with that name, else to the one at `index`, else to the first."""

    call_id: int
    variable: str
    name: str
    index: int


class Store(msgspec.Struct, frozen=True):
    """Overwrites `data.size` bytes."""

    to: Ref
    data: Memory


class Observe(msgspec.Struct, frozen=True):
    """Data that has been read back. The executor can report it; a repro does nothing here."""

    call_id: int
    at: Ref
    size: int


class Expect(msgspec.Struct, frozen=True):
    """Ends the run with FAILED, printing "wrong result: ...", unless memory holds `data`.

    Values match if equal, both NaN, or finite with |got - expected| <= max(tolerance * |expected|, slack).
    """

    at: Ref
    data: Memory
    type: str  # one of `api.answers.ELEMENTS`
    tolerance: float
    slack: float
    spelled: str | None = None  # the one value, as constants
    other: Ref | None = None  # as many values there take the place of `data`


class ExpectOutput(msgspec.Struct, frozen=True):
    """Ends a repro with FAILED if its output matches `pattern`, or without one, if it lacks `line`.

    With a pattern, `line` is what matched. The executor does nothing here, as its output is judged outside.
    """

    line: str
    pattern: str


class ExpectSteady(msgspec.Struct, frozen=True):
    """Ends a round of a loop of `rounds`. Prints how memory has grown, whenever the count has doubled.

    Memory is the process's private and shared pages, less what malloc holds free. A doubling grows if it
    adds LEAST_BYTES_A_ROUND. Growth is clear once three in a row have grown, the last by LEAST_BYTES. After
    `milliseconds` the run ends: with FAILED, printing GROWING, if it is clear, and otherwise after
    AMPLE_ROUNDS, or a second later and LEAST_ROUNDS. So that no machine runs out of memory, two in a row fail
    at any time if the second adds AMPLE_BYTES.
    """

    rounds: int
    milliseconds: int


class Setting(msgspec.Struct, frozen=True):
    """Process state: env, locale, ignore_signal, limit or fp_traps; see `trace.settings`."""

    what: str
    name: str
    value: str


class Revoke(msgspec.Struct, frozen=True):
    """Makes the pages of a Block with a `page_offset` unreadable. No other block shares them."""

    at: Ref
    size: int


class Sleep(msgspec.Struct, frozen=True):
    milliseconds: int


class Unload(msgspec.Struct, frozen=True):
    """Closes the OpenCL library."""


class Post(msgspec.Struct, frozen=True):
    semaphore: int


class Wait(msgspec.Struct, frozen=True):
    """`bounded` gives up after CALLBACK_WAIT_SECONDS: the driver owes nobody a callback on time."""

    semaphore: int
    bounded: bool = False


class Meet(msgspec.Struct, frozen=True):
    """Spins until `parties` threads have arrived, so that their next calls start together. Reusable."""

    barrier: int
    parties: int


class BindObject(msgspec.Struct, frozen=True):
    """Sets a variable to the first argument of the callback that runs this lane."""

    variable: str


class Repeat(msgspec.Struct, frozen=True):
    times: int
    body: tuple["Step", ...]


Step: TypeAlias = (
    "Invoke | FindPlatform | Store | Observe | Expect | Setting | Sleep | Unload | Post | Wait | Meet"
    " | ExpectOutput | ExpectSteady | BindObject | Revoke | Repeat"
)


@dataclass(frozen=True)
class Lane:
    """Steps that run in order.

    The main lane starts every thread lane after its leading Settings, and joins them at its end.
    A callback lane runs the first time the driver calls back (every time, if it is `repeats`).
    The exit lane is an exit handler, registered before OpenCL is first used.
    """

    kind: Literal["main", "thread", "callback", "exit"]
    name: str
    steps: tuple[Step, ...]
    stack: int = 0  # a thread's stack size; 0 is the default
    repeats: bool = False

    @property
    def leading_settings(self) -> int:
        """How many steps the main lane takes before it starts the threads."""
        return next((i for i, step in enumerate(self.steps) if type(step) is not Setting), len(self.steps))

    @property
    def leading_stack_limit(self) -> int:
        """For a system that can size the main stack only at the start. It is 0 if none is set."""
        settings = (step for step in self.steps[: self.leading_settings] if isinstance(step, Setting))
        sizes = [int(step.value) for step in settings if (step.what, step.name) == ("limit", "stack")]
        return min(sizes[-1], 1 << 30) if sizes else 0


FAILED = 1  # exit status of a run that saw the wrong result or the watched error code
SETUP_FAILED = 77  # exit status of a run that could not get as far as the failure
CALLBACK_WAIT_SECONDS = 5
# Half of malloc's smallest block; more than its caches drift; and what a machine can spare four times over.
LEAST_BYTES_A_ROUND, LEAST_BYTES, AMPLE_BYTES = 16, 64 << 10, 128 << 20
LEAST_ROUNDS, AMPLE_ROUNDS = 8, 2 * LEAST_BYTES // LEAST_BYTES_A_ROUND
GROWING = "memory keeps growing"
BUILD_LOG_MARKS = ("build log:", "end of build log")


@dataclass(frozen=True)
class Plan:
    lanes: tuple[Lane, ...]  # the main lane is first
    files: Mapping[str, bytes]  # include files, by path relative to the working directory
    semaphores: int = 0
    barriers: int = 0
    guard_pages: bool = False
    malloc_checks: bool = False  # the process must start with MALLOC_CHECK_ENVIRONMENT
    cold_cache: bool = False  # the driver must start with no cached kernels
    # Any call that returns this code prints "<function> returned <code's name>" and exits with FAILED.
    # So does a poll that gets it as its event's status.
    watched_error: int | None = None
    prints_build_logs: bool = False  # after each build, between the lines of BUILD_LOG_MARKS


MALLOC_DEBUG = "libc_malloc_debug.so.0"  # of glibc; Android starts no program whose preload is missing
MALLOC_CHECK_ENVIRONMENT = {
    "LD_PRELOAD": MALLOC_DEBUG,
    "MALLOC_CHECK_": "3",
    "MALLOC_PERTURB_": "165",
}


def operands_in(operand: Operand) -> Iterator[Operand]:
    """The operand and all that it contains, the pointers stored in a Block included."""
    yield operand
    if isinstance(operand, Array | Struct):
        for item in operand.items if isinstance(operand, Array) else operand.fields:
            yield from operands_in(item)
    elif isinstance(operand, Block):
        yield from (ref for _, ref in operand.memory.pointers)
