"""The helpers of repro.py that take the place of the usual ones, on other systems than Linux."""

from clmin.render.system import System

_WINDOWS = {
    "memory_in_use": """
def memory_in_use():
    counters = (c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS
    require("GetProcessMemoryInfo", kernel32.K32GetProcessMemoryInfo(c_void_p(-1), counters, 72))
    return counters[7]  # PagefileUsage""",
    "unload_opencl": """
def unload_opencl():
    if libraries:
        kernel32.FreeLibrary(c_void_p(libraries.pop()._handle))""",
    "allocate": '''
def allocate(size):
    """Zeroed bytes at the start of a page."""
    return np.frombuffer(mmap.mmap(-1, size + 1), np.uint8)[:size]''',
    "make_unreadable": """
def make_unreadable(start, size):
    before = byref(c_uint())
    require("VirtualProtect", kernel32.VirtualProtect(c_void_p(start), c_size_t(size), 1, before))""",
    "trap": """
def trap(*exceptions):
    bits = ["inexact", "underflow", "overflow", "divbyzero", "invalid"]
    libc._controlfp(~sum(1 << bits.index(name) for name in exceptions), 0x1F)""",
    "start_sized_thread": '''
def start_sized_thread(run, stack_size):
    """A thread of Python's own can have no smaller stack than the interpreter's."""
    start = keep(CFUNCTYPE(None, c_void_p)(lambda unused: run()))
    thread = kernel32.CreateThread(None, c_size_t(stack_size), start, None, 0x10000, None)
    require("CreateThread", thread)
    return types.SimpleNamespace(join=lambda: kernel32.WaitForSingleObject(thread, -1))''',
    "set_main_stack": '''
def set_main_stack(size):
    """The size of the first thread's stack is fixed, so this file runs again on another."""
    if __name__ == "__main__":
        start_sized_thread(lambda: runpy.run_path(__file__), size).join()''',
    "Meeting": """
class Meeting:
    # Threads spin, each on its own processor: waking from a sleep takes longer than a race lasts.
    placed = {}

    def __init__(self, threads):
        self.threads, self.tickets, self.arrived = threads, iter(range(1, sys.maxsize)), 0

    def wait(self):
        if threading.get_ident() not in self.placed:
            index = self.placed.setdefault(threading.get_ident(), len(self.placed))
            kernel32.SetThreadAffinityMask(c_void_p(-2), c_size_t(1 << index % os.cpu_count()))
        ticket = next(self.tickets)
        if ticket % self.threads == 0:
            self.arrived = ticket
        while self.arrived < ticket:
            kernel32.SwitchToThread()""",
}


def _peak_memory(scale: str) -> dict[str, str]:
    code = f"def memory_in_use():\n    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss{scale}"
    return {"memory_in_use": code}


HELPERS_OF = {
    System.WINDOWS: _WINDOWS,
    System.FREEBSD: _peak_memory(" * 1024"),
    System.MACOS: _peak_memory(""),
}

# Part of the function that hears of every error.
CRASH_AS_C_DOES = """\
    # ctypes turns a crash into an OSError. The process must end as it would have without that.
    crashes = {"access violation": 0x05, "stack overflow": 0xFD, "integer divide": 0x94, "float divide": 0x8E}
    crashes |= {"float inexact": 0x8F, "float invalid": 0x90, "float overflow": 0x91, "float underflow": 0x93}
    codes = [0xC0000000 + code for words, code in crashes.items() if f"exception: {words}" in str(error)]
    if codes or (getattr(error, "winerror", None) or 0) < 0:
        CDLL("kernel32").TerminateProcess(c_void_p(-1), c_uint(codes[0] if codes else error.winerror))
"""
