"""What this machine has, of all that clmin uses."""

import shutil
from ctypes.util import find_library
from dataclasses import dataclass, replace
from pathlib import Path

from clmin import timeouts
from clmin.errors import BadInput
from clmin.files import write_files
from clmin.hosts.machine import Machine, open_machine
from clmin.hosts.options import MachineOptions
from clmin.hosts.windows.machine import windows_binaries
from clmin.kernel.facts.compiler import INSTALL_CLANG, compiler
from clmin.kernel.spirv import tools
from clmin.native.build import binaries, source_files
from clmin.native.systems import WINDOWS
from clmin.oclgrind.modules import INSTALL_TRANSLATOR
from clmin.output.debug_info import INSTALL_SYMBOLIZER, has_symbolizer
from clmin.replay.devices import listing_job, parse_listing
from clmin.replay.job import COMPILER, PYTHON, SURVEY, Job
from clmin.replay.outcome import Outcome
from clmin.replay.pool import Workers
from clmin.run.surroundings import survey
from clmin.system import IS_WINDOWS

_PROGRAM = b"#define CL_TARGET_OPENCL_VERSION 120\n#include <CL/cl.h>\nint main(void) { return !clFinish; }\n"
_C_PACKAGES = "build-essential ocl-icd-opencl-dev"
_ON_LINUX = "not checked here; shrink the trace from Linux, with --target, to have that done"


@dataclass(frozen=True)
class Item:
    name: str
    state: str
    is_fine: bool = True
    is_needed: bool = False


def _run(workers: Workers, job: Job) -> Outcome:
    return workers.submit(replace(job, total_seconds=timeouts.WORK)).result()


def _present(name: str, is_present: bool, fine: str, advice: str, is_needed: bool = False) -> Item:
    return Item(name, fine if is_present else advice, is_present, is_needed)


def export_sources(directory: Path) -> None:
    if directory.is_dir() and any(directory.iterdir()):
        raise BadInput(f"{directory} is not empty")
    write_files(directory, source_files())


def _sandbox(machine: Machine, host: str) -> Item:
    sandbox = machine.sandboxes.get(host)
    if sandbox is None:
        return Item("sandbox", "bubblewrap or Landlock, on the workers that have one")
    is_enough = sandbox.admits_foreign_traces
    rule = "\nso a trace that was not recorded here needs --no-sandbox" * machine.options.site.sandbox
    return _present("sandbox", is_enough, sandbox.summary, sandbox.summary + rule)


def _examine_host(machine: Machine, workers: Workers) -> list[Item]:
    listing = parse_listing(workers.submit(listing_job()).result())
    found = [f"{p.name}: {d.name} (driver {d.driver_version})" for p in listing.platforms for d in p.devices]
    idle = [f"{platform.name}: no device" for platform in listing.platforms if not platform.devices]
    is_windows = machine.system is WINDOWS
    no_driver = machine.why_no_driver if is_windows else "none; apt-get install pocl-opencl-icd"
    no_driver = no_driver if listing.complete else "a driver crashes while it loads"
    build = (COMPILER, "probe.c", "-o", "probe", "-lOpenCL")
    compiled = _run(workers, Job(command=("./probe",), files={"probe.c": _PROGRAM}, setup=build))
    no_compiler = "install MinGW-w64 and OpenCL's headers" if is_windows else f"apt-get install {_C_PACKAGES}"
    has_pyopencl = _run(workers, Job(command=(PYTHON, "-c", "import pyopencl, numpy"))).end.exit_status == 0
    is_traced = _run(workers, Job(command=(SURVEY,))).traced
    registered = "\n".join(machine.registered_drivers)
    return [
        Item("system", ", ".join(survey(machine, workers).result().system.values())),
        _present("drivers", bool(found), "\n".join(found + idle), no_driver, is_needed=True),
        *([Item("registry", registered)] if registered else []),
        _present("compiler", compiled.end.exit_status == 0, "builds OpenCL programs",
                 f"cannot build repro.c, so only repro.py is run; {no_compiler}", is_needed=not has_pyopencl),
        _present("pyopencl", has_pyopencl, "installed", "not installed, so repro.py cannot be run"),
        _sandbox(machine, *workers.hosts),
        _present("debugger" if is_windows else "ptrace", is_traced, "available",
                 "not available; failures are told apart less surely"),
    ]  # fmt: skip


def examine(options: MachineOptions) -> list[Item]:
    items = []
    with open_machine(options) as machine:
        members = machine.workers.hosts
        for member in members:
            if options.site.targets or len(members) > 1:
                items.append(Item("machine", member))
            items += _examine_host(machine, machine.workers.on(member))
    missing = (target for target in options.site.targets if target not in members)
    items += (Item("machine", f"{target}: left out", False, True) for target in missing)
    if options.site.cc and machine.scratch is None:
        items.append(Item("recorder", str(binaries(options.site.cc).recorder)))
    if machine.scratch is None:
        return items
    parts = windows_binaries(options.site.cc) if machine.system is WINDOWS else binaries()
    own = [
        Item("recorder", str(parts.recorder)),
        Item("workarounds", f"{parts.workaround}\nis the library of `clmin apply`"),
    ]
    if IS_WINDOWS:
        return [*items, Item("kernels", _ON_LINUX, is_fine=False), *own]
    if machine.system is not WINDOWS:
        own[0] = Item(
            "recorder", f"{parts.recorder}\nLD_PRELOAD={parts.recorder} CLMIN_TRACE=trace.jsonl ./app"
        )
    return [
        *items,
        _present("oclgrind", bool(shutil.which("oclgrind")), "installed",
                 "not installed, so kernels are not checked; apt-get install oclgrind"),
        _present("clang", bool(compiler()), str(compiler()),
                 f"not installed, so kernels are not checked; {INSTALL_CLANG}"),
        _present("spirv-tools", tools.has_tools(), "installed",
                 "not installed, so SPIR-V is not validated or disassembled; apt-get install spirv-tools"),
        _present("llvm-spirv", bool(tools.translator()), str(tools.translator()),
                 f"not installed, so SPIR-V kernels are not checked; {INSTALL_TRANSLATOR}"),
        _present("libdw", bool(find_library("dw")), "installed",
                 "not installed, so no backtraces; apt-get install libdw1"),
        _present("llvm-symbolizer", has_symbolizer(), "installed",
                 f"not installed, so calls have no source lines; {INSTALL_SYMBOLIZER}"),
        *own,
    ]  # fmt: skip
