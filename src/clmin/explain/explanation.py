"""What has been found about ways round a failure, and about the values that it depends on."""

from dataclasses import dataclass, field

from clmin.explain.avoidance import Avoidance
from clmin.explain.change import Change
from clmin.explain.diagnosis import Diagnosis
from clmin.explain.parameters import Parameter
from clmin.render.result import Edge, Extent, Workaround

_SLOWER = 1.15  # two runs of each cannot tell less from noise


@dataclass
class Tried:
    """None stands for a run that was not made."""

    change: Change
    is_promising: bool = False  # it avoids the failure on a part of the recording
    on_recording: Avoidance | None = None
    on_application: bool | None = None
    cost: float | None = None
    is_another_driver: bool = False

    @property
    def holds(self) -> bool:
        """The application has the last word."""
        return self.on_recording is Avoidance.AVOIDS if self.on_application is None else self.on_application

    @property
    def is_reported(self) -> bool:
        """One with which the recording fails is no workaround; one that it could not judge may be."""
        is_open = self.is_promising and self.on_recording in (None, Avoidance.NO_BASELINE)
        return (
            self.holds or self.on_recording is Avoidance.AVOIDS or (is_open and self.on_application is None)
        )

    @property
    def note(self) -> str:
        if self.on_application is False:
            return "The recording passes with it, but the application still fails."
        if self.on_application:
            cost = f", and takes about {self.cost:.2g} times as long" if self.cost else ""
            cost = ", in about the same time" if self.cost and self.cost < _SLOWER else cost
            return f"The application passes with it{cost}."
        if self.on_recording is None:
            return "The repro passes with it. There was no time to replay the whole recording."
        return (
            f"{'The repro passes with it. ' * (not self.holds)}The whole recording {self.on_recording.value}."
        )


@dataclass
class Explanation:
    tried: list[Tried] = field(default_factory=list)
    edges: dict[Parameter, Edge] = field(default_factory=dict)
    extent: Extent = "not"
    was_interrupted: bool = False
    diagnosis: Diagnosis = field(default_factory=Diagnosis)

    @property
    def reported(self) -> list[Tried]:
        """The best first: by what has passed with it, and then the narrowest."""
        return sorted(
            (each for each in self.tried if each.is_reported),
            key=lambda each: (
                each.on_application is False,
                not each.holds,
                each.is_another_driver,
                each.change.is_broad,
                not each.change.rules,
            ),
        )

    @property
    def workarounds(self) -> tuple[Workaround, ...]:
        return tuple(
            Workaround(
                each.change.advice,
                each.on_recording is Avoidance.AVOIDS,
                each.note,
                each.on_application,
                each.cost,
            )
            for each in self.reported
        )

    @property
    def marks(self) -> dict[int, str]:
        marks: dict[int, list[str]] = {}
        for parameter, edge in self.edges.items():
            marks.setdefault(parameter.call_id, []).append(str(edge))
        return {call_id: ". ".join(texts) for call_id, texts in marks.items()}
