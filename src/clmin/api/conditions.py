"""What the specification asks of a call, as data, and the tests that need only the call's arguments."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from clmin.api.constants import BITFIELDS, CL, ENUMS, VALUES

# Answers whether a condition holds, or None if it cannot tell. It is never given an unreadable pointer.
Test = Callable[..., bool | None]


@dataclass(slots=True)
class Facts:
    """What a test may know beyond the arguments, through a parameter named `facts`."""

    pointer_bytes: int
    oldest: int  # of the versions of the trace's platforms and devices, as 120 for 1.2; 0 if unknown
    newest: int
    has_one_device: bool = True  # in each context
    has_svm_arguments: bool = False


@dataclass(frozen=True, eq=False)
class Condition:
    text: str  # a clause that is true of a valid call
    codes: tuple[str, ...]  # any of these is right if it is not; none if the behaviour is then undefined
    rule: str = ""  # "" if nothing checks it
    test: Test | None = None  # None if it needs the model, and so is left to check/rules
    operands: tuple[str, ...] = ()  # the parameters that the test takes; a finding names the first
    is_partial: bool = False  # whether the rule cannot tell for some calls


def _condition(
    text: str, codes: str, rule: str, test: Callable[..., Any] | None, on: str, is_partial: bool = False
) -> Condition:
    """A code may leave out CL_ or CL_INVALID_. The operands are by default the test's parameters."""
    names = tuple(next(n for n in (f"CL_INVALID_{c}", f"CL_{c}") if n in VALUES) for c in codes.split())
    operands = on.split() or (inspect.signature(test).parameters if test else ())
    return Condition(text, names, rule, test, tuple(operands), is_partial)


def checked(rule: str, codes: str, text: str, test: Test | None = None, on: str = "") -> Condition:
    return _condition(text, codes, rule, test, on)


def partly(rule: str, codes: str, text: str, test: Test | None = None, on: str = "") -> Condition:
    return _condition(text, codes, rule, test, on, is_partial=True)


def unchecked(codes: str, text: str, when: Callable[..., object] = lambda: True, on: str = "") -> Condition:
    """`when` says whether the condition can apply to the arguments."""
    return replace(
        _condition(text, codes, "", when, on), test=lambda *values: None if when(*values) else True
    )


def unchecked_by_model(codes: str, text: str) -> Condition:
    """One of which check/rules says when it can apply."""
    return _condition(text, codes, "", None, "")


def given(name: str, codes: str = "VALUE", rule: str = "null-pointer") -> Condition:
    return checked(rule, codes, f"{name} is not null", lambda value: value not in (None, 0), name)


def not_zero(name: str, codes: str = "VALUE", rule: str = "invalid-value") -> Condition:
    return checked(rule, codes, f"{name} is not 0", bool, name)


def one_of(name: str, group: str, codes: str = "VALUE") -> Condition:
    return partly("invalid-value", codes, f"{name} is a {group}", lambda value: is_in(value, group), name)


# Khronos gives each constant from 0x900 on one meaning, and extensions none below.
_FIRST_ENUM = 0x900
_ENUMS = frozenset(value for group in ENUMS.values() for value in group.values())
_MEMBERS = {group: frozenset(members.values()) for group, members in ENUMS.items()}


def is_in(value: Any, group: str) -> bool | None:
    """Returns None for a value that an extension may have added to the group."""
    if value in _MEMBERS.get(group, ()):
        return True
    return (
        None if isinstance(value, int) and _FIRST_ENUM <= value < 1 << 31 and value not in _ENUMS else False
    )


DEVICE_ACCESS = CL.MEM_READ_WRITE | CL.MEM_WRITE_ONLY | CL.MEM_READ_ONLY
HOST_ACCESS = CL.MEM_HOST_WRITE_ONLY | CL.MEM_HOST_READ_ONLY | CL.MEM_HOST_NO_ACCESS
TAKES_DATA = CL.MEM_USE_HOST_PTR | CL.MEM_COPY_HOST_PTR
HOST_POINTER = TAKES_DATA | CL.MEM_ALLOC_HOST_PTR
IMMUTABLE = 1 << 6  # of cl_ext_immutable_memory_objects
FOR_WRITING = CL.MEM_READ_WRITE | CL.MEM_WRITE_ONLY | CL.MEM_HOST_WRITE_ONLY
VENDOR_FLAGS = -1 << 16
_VENDOR_QUEUE_FLAGS = -1 << 29


def are_memory_flags(flags: int, also: int = CL.MEM_KERNEL_READ_AND_WRITE) -> bool:
    defined = DEVICE_ACCESS | HOST_ACCESS | HOST_POINTER | IMMUTABLE | VENDOR_FLAGS | also
    groups = (DEVICE_ACCESS, HOST_ACCESS, TAKES_DATA, CL.MEM_USE_HOST_PTR | CL.MEM_ALLOC_HOST_PTR)
    return not flags & ~defined and all((flags & group).bit_count() < 2 for group in groups)


def are_svm_flags(flags: int) -> bool:
    sharing = CL.MEM_SVM_FINE_GRAIN_BUFFER | CL.MEM_SVM_ATOMICS
    is_known = not flags & ~(DEVICE_ACCESS | sharing | VENDOR_FLAGS)
    return is_known and are_memory_flags(flags, sharing) and flags & sharing != CL.MEM_SVM_ATOMICS


def are_map_flags(flags: int) -> bool:
    return flags == CL.MAP_WRITE_INVALIDATE_REGION or not flags & ~(CL.MAP_READ | CL.MAP_WRITE)


def are_queue_flags(flags: int, may_be_on_device: bool = True) -> bool:
    on_device = CL.QUEUE_ON_DEVICE | CL.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE
    rest = flags & ~(CL.QUEUE_PROFILING_ENABLE | _VENDOR_QUEUE_FLAGS)
    if may_be_on_device and rest & ~CL.QUEUE_ON_DEVICE_DEFAULT == on_device:
        return True
    return not rest & ~CL.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE


def is_device_type(device_type: int) -> bool | None:
    if device_type in BITFIELDS["cl_device_type"].values() or 0 < device_type < 2 * CL.DEVICE_TYPE_CUSTOM:
        return True
    # Vendors have the upper half.
    return None if device_type % (2 * CL.DEVICE_TYPE_CUSTOM) or device_type >> 32 else False


_PACKED_ORDERS = {
    **dict.fromkeys((CL.UNORM_SHORT_565, CL.UNORM_SHORT_555, CL.UNORM_INT_101010), (CL.RGB, CL.RGBx)),
    CL.UNORM_INT_101010_2: (CL.RGBA,),
}
_ORDERS_FOR_ANY_TYPE = (CL.R, CL.A, CL.RG, CL.RA, CL.RGBA)


def is_image_format(image_format: tuple[int, int] | None) -> bool | None:
    if image_format is None:
        return False
    order, data_type = image_format
    known = is_in(order, "cl_channel_order"), is_in(data_type, "cl_channel_type")
    if not all(known):
        return False if False in known else None
    if data_type in _PACKED_ORDERS or order == CL.RGB:
        return order in _PACKED_ORDERS.get(data_type, ())
    # The versions disagree on which types the other orders may have, but all allow this one.
    return True if order in _ORDERS_FOR_ANY_TYPE or data_type == CL.UNORM_INT8 else None
