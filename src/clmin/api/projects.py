"""Who maintains the code that a failure can be in, where they take reports, and in what form."""

import enum
import re
from collections.abc import Mapping
from dataclasses import dataclass, field


class Part(enum.StrEnum):
    """Of a report. The value is its heading, where a tracker's form has none for it."""

    FAILURE = "What happens"
    REPRO = "To reproduce"
    VERDICT = "Whose fault"
    BACKTRACE = "Backtrace"
    ELSEWHERE = "Other drivers"
    WORKAROUNDS = "Workarounds"
    SYSTEM = "System"
    ORIGIN = "Where the repro comes from"


@dataclass(frozen=True)
class Project:
    """`platforms` and `libraries` are regular expressions for the start of a name."""

    name: str
    tracker: str
    platforms: str = ""  # empty for a library that drivers use
    libraries: str = ""
    # The headings of its form for bugs. The last also takes the parts that none names.
    form: Mapping[str, tuple[Part, ...]] = field(default_factory=dict)
    # Compiles repro.cl with no host program, in one or two steps. {n} is the library's major version.
    compiler: str = ""


# Drivers call the front end itself, whose defaults are not those of the `clang` command.
_CLANG = "clang-{n} -cc1 -triple spir64 -finclude-default-header -emit-llvm-bc {options} repro.cl -o repro.bc"

# The first row that fits decides.
PROJECTS = (
    Project(
        "PoCL",
        "https://github.com/pocl/pocl/issues",
        "Portable Computing Language",
        "libpocl",
        compiler="poclcc -b {options_as_one} repro.cl",
    ),
    Project(
        "Mesa",
        "https://gitlab.freedesktop.org/mesa/mesa/-/issues",
        "rusticl|Clover",
        "lib(Rusticl|Mesa)OpenCL|libgallium|pipe_",
        {
            "System information": (Part.SYSTEM,),
            "Describe the issue": (Part.FAILURE, Part.REPRO),
            "Regression": (Part.ELSEWHERE,),
            "Log files": (Part.BACKTRACE,),
            "Extra information": (),
        },
    ),
    Project(
        "Intel's compute runtime",
        "https://github.com/intel/compute-runtime/issues",
        r"Intel\(R\) OpenCL.* Graphics",
        "libigdrcl",
    ),
    Project(
        "Intel's CPU runtime",
        "https://github.com/intel/llvm/issues",
        r"Intel\(R\) OpenCL$",
        "libintelocl",
        {
            "Describe the bug": (Part.FAILURE,),
            "To reproduce": (Part.REPRO,),
            "Environment": (Part.SYSTEM,),
            "Additional context": (),
        },
    ),
    Project("ROCm", "https://github.com/ROCm/ROCm/issues", "AMD Accelerated", "libamdocl"),
    Project("NVIDIA", "https://forums.developer.nvidia.com/", "NVIDIA", "libnvidia"),
    Project(
        "SPIRV-LLVM-Translator",
        "https://github.com/KhronosGroup/SPIRV-LLVM-Translator/issues",
        libraries="libLLVMSPIRVLib",
        compiler=_CLANG + " -O0 && llvm-spirv-{n} repro.bc",
    ),
    Project("SPIRV-Tools", "https://github.com/KhronosGroup/SPIRV-Tools/issues", libraries="libSPIRV-Tools"),
    Project(
        "LLVM",
        "https://github.com/llvm/llvm-project/issues",
        libraries="libLLVM|libclang",
        compiler=_CLANG,
    ),
)


def project_of_platform(name: str) -> Project | None:
    return next((each for each in PROJECTS if each.platforms and re.match(each.platforms, name)), None)


def project_of_library(name: str) -> Project | None:
    return next((each for each in PROJECTS if re.match(each.libraries, name)), None)
