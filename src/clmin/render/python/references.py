"""Pairs releases with retains, since pyopencl releases an object only by dropping it."""

from collections import defaultdict

from clmin.api.model import Kind, Role
from clmin.plan import steps as s
from clmin.render.survey import Survey, variables_made
from clmin.trace.values import Ref


class References:
    def __init__(self, survey: Survey) -> None:
        self.retain_of: dict[int, int] = {}  # a release -> the retain that it undoes
        self.too_early: set[int] = set()  # last releases after which the object is used again
        retains: dict[str, list[int]] = defaultdict(list)
        last_release: dict[str, int] = {}
        for step in sorted(survey.calls, key=lambda step: step.call_id):
            self.too_early.update(
                last_release[name] for name in survey.variables_read(step) if name in last_release
            )
            for name in variables_made(step):
                last_release.pop(name, None)
                retains.pop(name, None)
            subject = step.operands[0] if step.operands else None
            if not is_counting(step) or not isinstance(subject, Ref):
                continue
            if step.function.role is Role.RETAIN:
                retains[subject.name].append(step.call_id)
            elif retains[subject.name]:
                self.retain_of[step.call_id] = retains[subject.name].pop()
            else:
                last_release[subject.name] = step.call_id
        self.undone = set(self.retain_of.values())


def is_counting(step: s.Invoke) -> bool:
    """Whether the call is a clRetain* or a clRelease*."""
    params = step.function.params
    return step.function.role in (Role.RETAIN, Role.RELEASE) and [param.kind for param in params] == [
        Kind.HANDLE
    ]
