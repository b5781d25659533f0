"""Seconds to wait for what has no measured run to go by. The limits of runs are in run/time_limits.py."""

POLL = 0.1  # between two looks at something that cannot be waited for
EXIT = 5  # for a process or a thread that was told to end
REPLY = 30  # for a connection, or a command that only answers a question
WORK = 120  # for a compiler, a tool, or a call into a driver
SETUP = 600  # for a build on a slow device, or a person who types a password
