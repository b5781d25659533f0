"""What clmin asks of the system that it runs on. Each system answers in a file of its own."""

import sys

if sys.platform == "win32":
    from clmin.system.windows import *  # noqa: F403
else:
    from clmin.system.posix import *  # noqa: F403

IS_WINDOWS = sys.platform == "win32"
