"""What has been found for the driver's maintainer."""

from dataclasses import dataclass, field

from clmin.api.drivers import Switch
from clmin.explain.culprit import Culprit
from clmin.render.result import KernelRun, Library
from clmin.replay.outcome import Frame


@dataclass
class Diagnosis:
    """It is filled in step by step, as the time may be up at any."""

    backtrace: tuple[Frame, ...] = ()
    libraries: tuple[Library, ...] = ()
    kernel_runs: list[KernelRun] = field(default_factory=list)
    piglit_header: str = ""
    culprit: Culprit | None = None
    ruled_out: set[Switch] = field(default_factory=set)  # so that they are not tried as workarounds
    is_complete: bool = False
    was_interrupted: bool = False
