"""The one table of facts about drivers: their variables, caches, device nodes and messages."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Switch:
    """It does not change what a valid program means."""

    setting: str  # NAME=VALUE
    part: str = ""  # that it turns off. One that only stirs the code can hide a bug, and names no culprit
    since: int = 0  # the first major version that has it

    @property
    def variables(self) -> dict[str, str]:
        return dict([self.setting.partition("=")[::2]])


@dataclass(frozen=True)
class Driver:
    """Each text is a list of words. The words of `tuning` are regular expressions."""

    name: str
    prefixes: str = ""  # of the variables that the recorder keeps; it stores none of the rest
    other_prefixes: str = ""  # of more variables that it reads; a replay gets these too
    libraries: str = ""  # how the names begin of those whose variables all have these prefixes
    tuning: str = ""  # the variables that a trace may set: none names a file, a program or a device
    platforms: tuple[str, ...] = ()  # parts of the names of its platforms
    switches: tuple[Switch, ...] = ()  # tried as workarounds and as the culprit, the narrowest first
    llvm_options: str = ""  # the variable whose words it passes to its LLVM
    cache_directory: str = ""  # the variables that say where compiled kernels are kept
    cache_off: Mapping[str, str] = field(default_factory=dict)
    device_choice: str = ""  # the variables that choose among a machine's GPUs
    cpu_device_on: Mapping[str, str] = field(default_factory=dict)  # shows a device that it hides
    cpu_device: str = ""  # part of the name of a device that is a CPU, whatever type it claims
    nodes: str = ""  # patterns below /dev
    make_nodes: str = ""  # shell text that does what it would have a setuid helper do at first use
    writes_to_proc: bool = False  # it names its threads there, and gives up if it cannot
    directories: str = ""  # patterns of what it reads, outside the system's usual places
    fatal_messages: tuple[str, ...] = ()  # regular expressions


DRIVERS = (
    Driver(
        "PoCL",
        prefixes="POCL_",
        other_prefixes="HWLOC_ OMP_",
        libraries="libpocl",
        tuning="""POCL_(WORK_GROUP_METHOD|WORK_GROUP_SPECIALIZATION|MAX_WORK_GROUP_SIZE|MEMORY_LIMIT)
            POCL_(MAX_PTHREAD|PTHREAD_MIN|CPU_MAX_CU|CPU_MIN_CU)_(COUNT|THREADS)
            POCL_(AFFINITY|CPU_LOCAL_MEM_SIZE|FULL_REPLICATION_THRESHOLD|WILOOPS_MAX_UNROLL_COUNT)
            POCL_(PREGION_VALUE_REMAT|KERNEL_CACHE|SIGFPE_HANDLER|IGNORE_CL_STD|OFFLINE_COMPILE)""",
        platforms=("Portable Computing Language",),
        switches=(
            Switch("POCL_PREGION_VALUE_REMAT=0", "the rematerialisation of values in WorkitemLoops", 7),
            Switch("POCL_WORK_GROUP_METHOD=loops", "all but plain, unvectorised loops over the work-items"),
            Switch("POCL_WORK_GROUP_METHOD=cbs", "WorkitemLoops and the passes that prepare for it", 4),
            Switch("POCL_WORK_GROUP_SPECIALIZATION=0", "compiling a kernel for the sizes of its launch"),
            Switch("POCL_MAX_PTHREAD_COUNT=1", "all worker threads but one"),
        ),
        cache_directory="POCL_CACHE_DIR",
        cache_off={"POCL_KERNEL_CACHE": "0"},
        fatal_messages=(r"PTHREAD ERROR .*",),
    ),
    Driver(
        "Mesa",
        prefixes="RUSTICL_ CLOVER_ LP_ GALLIUM_ MESA_",
        other_prefixes="""NIR_ GALLIVM_ INTEL_DEBUG R600_ ACO_ NOUVEAU_ ZINK_
            PAN_MESA_ FD_MESA_ IR3_ ASAHI_ V3D_ DRI_ RUST_BACKTRACE""",
        libraries="libRusticlOpenCL libMesaOpenCL",
        tuning="""RUSTICL_(FEATURES|CL_VERSION|DEVICE_TYPE|MAX_WORK_GROUPS)
            CLOVER_(PLATFORM_VERSION|DEVICE_VERSION|DEVICE_CLC_VERSION)_OVERRIDE
            LP_(NUM_THREADS|NATIVE_VECTOR_WIDTH) GALLIVM_PERF""",
        platforms=("rusticl", "Clover"),
        switches=(
            Switch("LP_NATIVE_VECTOR_WIDTH=128"),
            Switch("LP_NUM_THREADS=1", "all of llvmpipe's threads but one"),
            Switch("GALLIVM_PERF=nopt", "LLVM's optimisation of llvmpipe's code"),
        ),
        cache_directory="MESA_SHADER_CACHE_DIR",
        cache_off={"MESA_SHADER_CACHE_DISABLE": "true"},
        cpu_device_on={"RUSTICL_ENABLE": "llvmpipe", "LP_CL": "1"},
        cpu_device="llvmpipe",
        nodes="dri",
        directories="/etc/drirc",
        fatal_messages=(r"panicked at .*",),
    ),
    Driver(
        "NVIDIA",
        prefixes="CUDA_",
        libraries="libnvidia-opencl",
        tuning="CUDA_(CACHE_DISABLE|CACHE_MAXSIZE|LAUNCH_BLOCKING|DEVICE_MAX_CONNECTIONS)",
        platforms=("NVIDIA",),
        switches=(Switch("CUDA_DEVICE_MAX_CONNECTIONS=1", "all work queues to the device but one"),),
        cache_directory="CUDA_CACHE_PATH",
        cache_off={"CUDA_CACHE_DISABLE": "1"},
        device_choice="CUDA_VISIBLE_DEVICES",
        nodes="nvidia*",
        make_nodes="""[ -e /dev/nvidia-uvm ] && [ -e /dev/nvidiactl ] || { nvidia-modprobe -u -c=0 && {
            set -- -c=255; for gpu in /proc/driver/nvidia/gpus/*; do set -- "$@" -c=$(($# - 1)); done
            nvidia-modprobe "$@"; }; }""",
        writes_to_proc=True,
        directories="/usr/local/nvidia /usr/local/cuda* /opt/cuda /run/nvidia /etc/nvidia",
    ),
    Driver(
        "Intel",
        prefixes="CL_CONFIG_ IGC_ NEO_ NEOReadDebugKeys ZE_ cl_cache_dir OverrideDefaultFP64Settings",
        other_prefixes="TBB_",
        libraries="libintelocl",
        tuning="""CL_CONFIG_(USE_VECTORIZER|CPU_VECTORIZER_MODE|CPU_FORCE_(PRIVATE|LOCAL|GLOBAL)_MEM_SIZE)
            NEO_CACHE_(PERSISTENT|MAX_SIZE) OverrideDefaultFP64Settings IGC_EnableDPEmulation""",
        platforms=("Intel",),
        switches=(
            Switch("CL_CONFIG_USE_VECTORIZER=false", "the vectoriser"),
            Switch("CL_CONFIG_CPU_VECTORIZER_MODE=4"),
        ),
        llvm_options="CL_CONFIG_LLVM_OPTIONS",
        cache_directory="NEO_CACHE_DIR cl_cache_dir",
        cache_off={"NEO_CACHE_PERSISTENT": "0"},
        device_choice="ZE_AFFINITY_MASK",
        nodes="accel",
        directories="/opt/intel",
    ),
    Driver(
        "AMD",
        prefixes="GPU_ AMD_ HSA_ ROCR_ ROC_ OCL_CODE_CACHE_",
        other_prefixes="HIP_",
        libraries="libamdocl",
        tuning="""GPU_(MAX_HEAP_SIZE|MAX_ALLOC_PERCENT|SINGLE_ALLOC_PERCENT|MAX_WORKGROUP_SIZE)
            GPU_(FORCE_64BIT_PTR|USE_SYNC_OBJECTS|MAX_HW_QUEUES) HSA_(OVERRIDE_GFX_VERSION|ENABLE_SDMA)
            AMD_(COMGR_CACHE|SERIALIZE_KERNEL|SERIALIZE_COPY) OCL_CODE_CACHE_ENABLE""",
        platforms=("AMD",),
        switches=(
            Switch("HSA_ENABLE_SDMA=0", "copying with the DMA engines"),
            Switch("GPU_MAX_HW_QUEUES=1", "all hardware queues but one"),
            Switch("AMD_SERIALIZE_KERNEL=3", "the overlap of kernels with other commands"),
            Switch("AMD_SERIALIZE_COPY=3", "the overlap of copies with other commands"),
        ),
        cache_directory="AMD_COMGR_CACHE_DIR",
        cache_off={"AMD_COMGR_CACHE": "0", "OCL_CODE_CACHE_ENABLE": "0"},
        device_choice="ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL",
        nodes="kfd",
        directories="/opt/rocm* /opt/amdgpu* /etc/amd",
        fatal_messages=(r"Memory access fault by GPU .*",),
    ),
    Driver(
        "phones, boards and WSL",
        other_prefixes="MALI_ VIV_ PVR CLVK_ VK_ICD_ VK_DRIVER_ VK_LAYER_",
        nodes="mali* kgsl* dxg galcore dma_heap ion pvr* *binder",
        directories="/etc/vulkan",
    ),
    Driver(
        "any driver: the loader, LLVM and the C library",
        prefixes="OCL_ICD_ MALLOC_",
        other_prefixes="OCL_ OPENCL_ CL_",
        tuning="MALLOC_(PERTURB_|ARENA_MAX|MMAP_THRESHOLD_|TRIM_THRESHOLD_|TOP_PAD_)",
        cache_directory="XDG_CACHE_HOME",
        fatal_messages=(r"LLVM ERROR: .*", r"UNREACHABLE executed.*"),
    ),
)

RECORDED_PREFIXES = tuple(word for driver in DRIVERS for word in driver.prefixes.split())
CACHE_DIRECTORY_VARIABLES = tuple(word for driver in DRIVERS for word in driver.cache_directory.split())
_OTHER_PREFIXES = tuple(word for driver in DRIVERS for word in driver.other_prefixes.split())
READ_PREFIXES = (*RECORDED_PREFIXES, *_OTHER_PREFIXES, *CACHE_DIRECTORY_VARIABLES)
KNOWN_LIBRARIES = tuple(word for driver in DRIVERS for word in driver.libraries.split())
DEVICE_CHOICE_VARIABLES = tuple(word for driver in DRIVERS for word in driver.device_choice.split())
DEVICE_NODES = tuple(word for driver in DRIVERS for word in driver.nodes.split())
# A setuid program gains nothing under ptrace or in a sandbox, so this runs before either.
MAKE_NODES = "".join(f"({d.make_nodes}) >/dev/null 2>&1 </dev/null; " for d in DRIVERS if d.make_nodes) + ":"
WRITE_TO_PROC = tuple(f"/dev/{driver.nodes.rstrip('*')}" for driver in DRIVERS if driver.writes_to_proc)
DRIVER_DIRECTORIES = tuple(word for driver in DRIVERS for word in driver.directories.split())
CPU_DEVICE_NAMES = tuple(driver.cpu_device for driver in DRIVERS if driver.cpu_device)
FATAL_MESSAGES = tuple(pattern for driver in DRIVERS for pattern in driver.fatal_messages)
# In a build log: where a compiler places an error in the source, and what it says of a header that it lacks.
SOURCE_POSITION = re.compile(r"\S*(?::\d+:\d+|\(\d+\)|, line \d+)(?: <[^>]*>)?:")
MISSING_HEADER = re.compile(r"file not found|cannot open (?:source |include )?file|No such file")
CACHES_OFF = {name: value for driver in DRIVERS for name, value in driver.cache_off.items()}
CPU_DEVICES_ON = {name: value for driver in DRIVERS for name, value in driver.cpu_device_on.items()}
# With these caches on, an application loads binaries, and its kernels' source never reaches the trace.
PROGRAM_CACHES_OFF = {"PYOPENCL_NO_CACHE": "1", "OPENCV_OPENCL_CACHE_ENABLE": "0"}
_TUNING = re.compile("|".join(word for driver in DRIVERS for word in driver.tuning.split()))
_SWITCH = re.compile(r"-?\d{1,6}|true|false|on|off|yes|no", re.IGNORECASE)


def is_switch(value: str) -> bool:
    """Whether a variable's value is too plain to be a secret."""
    return bool(_SWITCH.fullmatch(value))


def may_restore(name: str, value: str) -> bool:
    """Whether a trace may set the variable to that value."""
    return bool(_TUNING.fullmatch(name) and re.fullmatch(r"[\w.,+-]{0,64}", value, re.ASCII))


def drivers_of(platform: str) -> list[Driver]:
    return [driver for driver in DRIVERS if any(part in platform for part in driver.platforms)]
