"""Runs jobs one after another on a runner that could run several at once."""

from clmin.replay.job import Job, Runner, Ticket


class OneAtATime:
    jobs = 1

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._latest: Ticket | None = None

    def submit(self, job: Job) -> Ticket:
        if self._latest:
            self._latest.result()
        self._latest = self._runner.submit(job)
        return self._latest
