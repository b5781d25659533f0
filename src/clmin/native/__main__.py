"""`python -m clmin.native linux windows` builds the parts with warnings as errors, where clmin finds them."""

import sys

from clmin.errors import MachineLacks
from clmin.native.build import build, cache_directory
from clmin.native.systems import LINUX, WINDOWS

try:
    for system in (LINUX, WINDOWS):
        if system.name in sys.argv[1:]:
            build(cache_directory("", system), flags=["-Werror"], system=system)
except MachineLacks as lack:
    sys.exit(str(lack))
