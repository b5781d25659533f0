"""The functions that a repro may need, and the imports for what it uses."""

import re

from clmin.plan.steps import (
    AMPLE_BYTES,
    AMPLE_ROUNDS,
    GROWING,
    LEAST_BYTES,
    LEAST_BYTES_A_ROUND,
    LEAST_ROUNDS,
)
from clmin.render import layout
from clmin.render.draft import helpers_used
from clmin.render.python.systems import HELPERS_OF
from clmin.render.system import System

# A helper comes after those that it uses.
_HELPERS = {
    "fail": """
def fail(message):
    print(message, file=sys.stderr, flush=True)
    os._exit(FAILED)""",
    "require": """
def require(function, result):
    if not result:
        raise RuntimeError(f"{function} returned null")
    return result""",
    "load_text": """
def load_text(path):
    with open(path, "rb") as file:
        return file.read()""",
    "memory_in_use": '''
class MallocTotals(Structure):
    _fields_ = (("others", c_size_t * 8), ("free", c_size_t), ("top", c_size_t))


def memory_in_use():
    """Private and shared pages, less what malloc holds free."""
    with open("/proc/self/statm") as statm:
        _, _, shared, _, _, data, _ = map(int, statm.read().split())
    totals = getattr(CDLL(None), "mallinfo2", lambda: MallocTotals())
    totals.restype = MallocTotals
    return (shared + data) * mmap.PAGESIZE - totals().free''',
    "expect_steady": f'''
progress = dict(round=0, growing=0, before=0, start=0)


def expect_steady(rounds, seconds):
    """Measures whenever the rounds have doubled. Exits when the time is up, or memory grows fast."""
    count = progress["round"] = progress["round"] + 1
    if count & (count - 1):
        return
    now = memory_in_use()
    grown, progress["before"] = now - progress["before"], now
    if count == 1:
        progress["start"] = time.monotonic()
        return
    print("round", f"{{count}}:", grown // (count // 2), "bytes more in each round", file=sys.stderr)
    has_grown = grown >= {LEAST_BYTES_A_ROUND} * (count // 2)
    growing = progress["growing"] = progress["growing"] + 1 if has_grown else 0
    overdue = time.monotonic() - progress["start"] - seconds
    is_clear = growing >= 3 and grown >= {LEAST_BYTES}
    is_last = overdue >= 0 and (is_clear or count >= {AMPLE_ROUNDS})
    is_last = is_last or 2 * count > rounds or (overdue >= 1 and count >= {LEAST_ROUNDS})
    if (is_last and is_clear) or (growing >= 2 and grown >= {AMPLE_BYTES >> 20} << 20):
        fail("{GROWING}")
    if is_last:
        os._exit(0)''',
    "check": """
def check(status):
    if status != 0:
        raise RuntimeError(f"error {status}")""",
    "watch": """
def watch(function, status):
    if status == WATCHED_ERROR:
        fail(f"{function} returned {WATCHED_ERROR_NAME}")
    return status""",
    "watching": """
@contextlib.contextmanager
def watching(function, may_fail=False):
    try:
        yield
    except cl.Error as error:
        print(error, file=sys.stderr)
        watch(function, error.code)
        if not may_fail:
            raise""",
    "keep": '''
def keep(value):
    """pyopencl would release it, or wait for it, as soon as nothing refers to it."""
    kept.append(value)
    return value''',
    "declare": """
def declare(name, result, *parameters):
    return CFUNCTYPE(result, *parameters)((name, opencl))""",
    "declare_extension": """
def declare_extension(name, result, *parameters):
    look_up = declare("clGetExtensionFunctionAddressForPlatform", c_void_p, c_void_p, c_char_p)
    prototype = CFUNCTYPE(result, *parameters)
    return lambda platform: prototype(require(name, look_up(platform, name.encode())))""",
    "is_before": """
def is_before(platform, extension, revision):
    list_devices = declare("clGetDeviceIDs", c_int, c_void_p, c_uint64, c_uint, c_void_p, c_void_p)
    ask = declare("clGetDeviceInfo", c_int, c_void_p, c_uint, c_size_t, c_void_p, c_void_p)
    devices, has = (c_void_p * 64)(), create_string_buffer(68 * 256)
    list_devices(platform, 0xFFFFFFFF, 64, devices, None)
    for device in filter(None, devices):
        ask(device, 0x1060, len(has), has, None)  # CL_DEVICE_EXTENSIONS_WITH_VERSION
        if (at := has.raw.find(extension.encode() + bytes(1))) > 0:
            version = c_uint.from_buffer(has, at - 4).value
            if (version >> 22, version >> 12 & 1023, version & 4095) < revision:
                return True
    return False""",
    "declare_revised": '''
def declare_revised(extension, revision, added, name, result, *parameters):
    """Before that revision of the extension, the function lacked the parameter at index `added`."""

    def look_up(platform):
        if not is_before(platform, extension, revision):
            return declare_extension(name, result, *parameters)(platform)
        earlier = declare_extension(name, result, *parameters[:added], *parameters[added + 1 :])(platform)
        return lambda *arguments: earlier(*arguments[:added], *arguments[added + 1 :])

    return look_up''',
    "unload_opencl": """
def unload_opencl():
    if libraries:
        libc.dlclose(c_void_p(libraries.pop()._handle))""",
    "array": """
def array(kind, *items):
    return (kind * len(items))(*items)""",
    "address": """
def address(data):
    return data.__array_interface__["data"][0]""",
    "memory_at": """
def memory_at(start, size):
    return np.frombuffer((c_char * size).from_address(start), np.uint8)""",
    "store_pointer": """
def store_pointer(data, offset, target):
    pointer = np.array([target], np.uintp).view(np.uint8)
    place = data.view(np.uint8)[offset : offset + len(pointer)]
    place[:] = pointer[: len(place)]""",
    "allocate": '''
def allocate(size):
    """Zeroed bytes at the start of a page."""
    return np.frombuffer(mmap.mmap(-1, size + 1, mmap.MAP_PRIVATE), np.uint8)[:size]''',
    "make_unreadable": """
def make_unreadable(start, size):
    check(libc.mprotect(c_void_p(start), c_size_t(size), 0))""",
    "allocate_guarded": '''
def allocate_guarded(size, guard):
    """Zeroed bytes that are followed by `guard` unreadable ones, or more."""
    readable = size + -size % mmap.PAGESIZE
    pages = allocate(readable + guard)
    make_unreadable(address(pages) + readable, guard)
    return pages[readable - size : readable]''',
    "take_away": '''
def take_away(block, size):
    """Stands for the application's freeing of the block."""
    before = block % mmap.PAGESIZE
    make_unreadable(block - before, before + size)''',
    "expect_equal": """
def expect_equal(result, first, expected):
    got = result.view(expected.dtype)[first:]
    for i in np.flatnonzero(got != expected):
        fail(f"wrong result: element {first + i} is {got[i]}, expected {expected[i]}")""",
    "expect_close": """
def expect_close(result, first, expected, tolerance, slack):
    digits = 17 if expected.itemsize == 8 else 9
    with np.errstate(all="ignore"):
        got, wanted = result.view(expected.dtype)[first:].astype(float), expected.astype(float)
        close = np.isfinite(wanted) & (abs(got - wanted) <= np.fmax(tolerance * abs(wanted), slack))
    for i in np.flatnonzero(~(close | (got == wanted) | (np.isnan(got) & np.isnan(wanted)))):
        fail(f"wrong result: element {first + i} is {got[i]:.{digits}g}, expected {wanted[i]:.{digits}g}")""",
    "expect_status": """
def expect_status(expected, status):
    if status != expected:
        fail(f"wrong result: the call gave {status}, expected {expected}")""",
    "Capture": '''
class Capture:
    """Sends output to a file, so that it can be checked."""

    def __init__(self, *descriptors):
        self.file = tempfile.TemporaryFile()
        self.real = {descriptor: os.dup(descriptor) for descriptor in descriptors}
        for descriptor in descriptors:
            os.dup2(self.file.fileno(), descriptor)

    def end(self):
        libc.fflush(None)
        for descriptor, real in self.real.items():
            os.dup2(real, descriptor)
        self.file.seek(0)
        text = self.file.read().decode(errors="replace").replace(os.linesep, "\\n")
        print(text, end="", flush=True)
        return text''',
    "set_limit": """
def set_limit(which, value):
    hard = resource.getrlimit(which)[1]
    resource.setrlimit(which, (value if hard == resource.RLIM_INFINITY else min(value, hard), hard))""",
    "set_default_stack": '''
def set_default_stack(size):
    """New threads take their stack size from the limit that the process started with, unless told."""
    attributes = (c_size_t * 32)()
    libc.pthread_attr_init(attributes)
    libc.pthread_attr_setstacksize(attributes, c_size_t(size))
    if hasattr(libc, "pthread_setattr_default_np"):
        libc.pthread_setattr_default_np(attributes)''',
    "trap": '''
def trap(*exceptions):
    """Python has no feenableexcept. Its bits differ between x86 and ARM."""
    unused = [""] if os.uname().machine.endswith(("86", "86_64", "amd64")) else []
    bits = ["invalid", *unused, "divbyzero", "overflow", "underflow", "inexact"]
    libm = CDLL(MATH_LIBRARY)
    libm.fedisableexcept(-1)
    libm.feenableexcept(sum(1 << bits.index(name) for name in exceptions))''',
    "start_thread": """
def start_thread(run, stack_size=0):
    threading.stack_size(stack_size)
    thread = threading.Thread(target=run)
    thread.start()
    return thread""",
    "Meeting": """
class Meeting:
    # Threads spin, each on its own processor: waking from a sleep takes longer than a race lasts.
    processors, placed = sorted(os.sched_getaffinity(0)), {}

    def __init__(self, threads):
        self.threads, self.tickets, self.arrived = threads, iter(range(1, sys.maxsize)), 0

    def wait(self):
        if threading.get_ident() not in self.placed:
            index = self.placed.setdefault(threading.get_ident(), len(self.placed))
            os.sched_setaffinity(0, [self.processors[index % len(self.processors)]])
        ticket = next(self.tickets)
        if ticket % self.threads == 0:
            self.arrived = ticket
        while self.arrived < ticket:
            libc.sched_yield()""",
    "once": """
def once(function):
    first = threading.Lock()
    return lambda *arguments: function(*arguments) if first.acquire(blocking=False) else None""",
    "find_platform": """
def find_platform(name, fallback):
    platforms = cl.get_platforms()
    named = [platform for platform in platforms if platform.name == name]
    platform = (named or platforms[fallback:] or platforms)[0]
    print("platform:", platform.name, file=sys.stderr)
    return platform""",
}

FIND_PLATFORM_DIRECTLY = """
def find_platform(name, fallback):
    platforms, count, names = (c_void_p * 16)(), c_uint(), []
    check(clGetPlatformIDs(16, platforms, byref(count)))
    for platform in platforms[: count.value]:
        text = create_string_buffer(128)
        clGetPlatformInfo(platform, 0x902, 127, text, None)  # CL_PLATFORM_NAME
        names.append(text.value)
    chosen = names.index(name) if name in names else fallback if fallback < len(names) else 0
    print("platform:", names[chosen].decode(errors="replace"), file=sys.stderr)
    return platforms[chosen]"""

DECLARE_LAZILY = '''
def declare(name, result, *parameters):
    """Looks the function up at each call, because the library is unloaded on the way."""

    def call(*arguments):
        if not libraries:
            libraries.append(CDLL(OPENCL_LIBRARY))
        return CFUNCTYPE(result, *parameters)((name, libraries[0]))(*arguments)

    return call'''

_MODULES = """contextlib gc locale mmap os re resource runpy signal sys tempfile threading time traceback
types warnings"""
_FROM_CTYPES = """CDLL CFUNCTYPE Structure addressof byref c_char c_char_p c_int c_size_t c_uint
c_uint64 c_void_p cast create_string_buffer"""
_TEXT_OR_WORD = re.compile(
    r'"""(?:[^"\\]|\\.|"(?!""))*+"""|"(?:[^"\\]|\\.)*+"|#[^\n]*|\.\w+|(\w+)', re.DOTALL
)


def words_in(code: str) -> set[str]:
    """Names, but not attributes, nor what strings and comments say."""
    return set(_TEXT_OR_WORD.findall(code))


def helpers_for(words: set[str], replaced: dict[str, str], system: System) -> list[str]:
    """The helpers that the code uses. Adds their words to `words`."""
    found = helpers_used(_HELPERS | HELPERS_OF.get(system, {}) | replaced, words, words_in)
    math = '"libm.so.6"' if system is System.LINUX else "None"
    named = (code.replace("OPENCL_LIBRARY", f'"{system.library}"') for code in found)
    return [code.replace("MATH_LIBRARY", math).lstrip("\n") for code in named]


def standard_imports(words: set[str]) -> list[str]:
    lines = [f"import {module}" for module in _MODULES.split() if module in words]
    names = [name for name in _FROM_CTYPES.split() if name in words]
    if len(", ".join(names)) > layout.WIDTH - 20:
        return lines + layout.listed("from ctypes import (", names, ")", layout.WIDTH)
    return lines + [f"from ctypes import {', '.join(names)}"] * bool(names)
