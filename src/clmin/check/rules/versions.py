"""Functions that the platform's version of OpenCL does not have."""

from collections.abc import Iterable
from functools import lru_cache

from clmin.api.model import Function
from clmin.api.table import CORE
from clmin.check.model.objects import Context, Object
from clmin.check.model.state import State, version_of
from clmin.trace.model import Call, Trace


def _platform_version(trace: Trace, name: str) -> int:
    """Of a platform, or of a device's platform, as 120 for 1.2; 0 when it is unknown."""
    described = trace.descriptions.get(name)
    if described and described.platform:
        described = trace.descriptions.get(described.platform)
    return version_of(described)


def _versions(trace: Trace, names: Iterable[str]) -> frozenset[int]:
    return frozenset(_platform_version(trace, name) for name in names) - {0}


def _lacks(version: int, function: Function) -> bool:
    return version < function.version or 0 < function.removed <= version


@lru_cache(maxsize=16)
def _lacking(versions: frozenset[int]) -> frozenset[Function]:
    return frozenset(f for f in CORE if f.removed or any(_lacks(version, f) for version in versions))


def doubtful_functions(trace: Trace) -> frozenset[Function]:
    """Returns those that some platform of the trace may lack."""
    return _lacking(_versions(trace, trace.descriptions))


def check_version(state: State, call: Call) -> None:
    trace, function = state.trace, call.function
    subject = state.find(call.args[0], Object)
    context = subject.context or subject if subject else None
    names = context.devices if isinstance(context, Context) else call.uses[:1]
    versions = _versions(trace, names) or _versions(trace, trace.descriptions)
    if not all(_lacks(version, function) for version in versions):
        return
    if function.removed:
        message = f"{call.name} was removed in OpenCL {_spelled(function.removed)}."
        remedy = "Rewrite the code so that it does not need this function."
    else:
        has = _spelled(max(versions))
        message = f"{call.name} needs OpenCL {_spelled(function.version)}, and the platform has {has}."
        remedy = "Check CL_PLATFORM_VERSION first, and use an older function."
    # A driver that returned from the call has the function, though it promises nothing about it.
    is_sure = bool(versions) and call.status is None
    state.undefined("missing-function", call, function.name, message, remedy, is_sure=is_sure)


def _spelled(version: int) -> str:
    return f"{version // 100}.{version // 10 % 10}"
