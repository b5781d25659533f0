"""Seconds to wait for what has no measured run to go by. The limits of runs are in run/time_limits.py."""

POLL = 0.1  # between two looks at something that cannot be waited for
EXIT = 5  # for a process or a thread that was told to end
CONNECT = 10  # for another machine to answer at all
REPLY = 30  # for a worker to start, or a command that only answers a question
TOOL = 60  # for a tool's work, or a driver's start
WORK = 120  # for one call into a driver, which may be a large build
SETUP = 600  # for compiling on a slow device, or a person who types a password
