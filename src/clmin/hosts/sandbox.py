"""A means of holding a worker, and with it every run that the worker makes, to its view."""

from collections.abc import Callable
from dataclasses import dataclass

from clmin.errors import MachineLacks
from clmin.hosts.view import View


@dataclass(frozen=True)
class Sandbox:
    summary: str  # what is in force, or why nothing is
    wrap: Callable[[View], list[str]] | None = None
    has_own_processes: bool = False
    is_complete: bool = True  # if not, it protects the user's files from change, and not from being sent away

    def __bool__(self) -> bool:
        return self.wrap is not None

    @property
    def admits_foreign_traces(self) -> bool:
        return bool(self) and self.is_complete

    def words(self, view: View) -> list[str]:
        """Returns what goes before the worker's command."""
        return self.wrap(view) if self.wrap else []


NOT_WANTED = Sandbox("limits and process groups only (--no-sandbox)")


def first_that_works(*means: Callable[[], Sandbox]) -> Sandbox:
    reasons = []
    for find in means:
        if sandbox := find():
            return sandbox
        reasons.append(sandbox.summary)
    return Sandbox(f"limits and process groups only ({'; '.join(reasons)})")


def foreign_trace(host: str, sandbox: Sandbox) -> MachineLacks:
    return MachineLacks(
        f"this trace was not recorded here by `clmin record` or `clmin run`, and {host} has no "
        f"{'full ' * bool(sandbox)}sandbox: {sandbox.summary}.\n"
        "A replay runs the trace's code with your rights. If you trust it, add --no-sandbox."
    )
