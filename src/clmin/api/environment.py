"""Which environment variables a trace may carry, and which it may set again."""

import re

# The recorder keeps variables that start like this; none of the rest of the environment is stored.
RECORDED_PREFIXES = (
    *("POCL_", "RUSTICL_", "CLOVER_", "LP_", "GALLIUM_", "MESA_", "CL_CONFIG_", "IGC_", "GPU_", "AMD_OCL_"),
    *("HSA_", "ROCR_", "CUDA_", "OCL_ICD_", "MALLOC_"),
)

# Replays set only these. Each tunes a driver; none names a file, a library, a program or a device.
_RESTORED = re.compile(
    r"""POCL_(WORK_GROUP_METHOD|WORK_GROUP_SPECIALIZATION|MAX_WORK_GROUP_SIZE|MEMORY_LIMIT|AFFINITY
             |(MAX_PTHREAD|PTHREAD_MIN|CPU_MAX_CU|CPU_MIN_CU)_(COUNT|THREADS)|CPU_LOCAL_MEM_SIZE
             |FULL_REPLICATION_THRESHOLD|WILOOPS_MAX_UNROLL_COUNT|KERNEL_CACHE|SIGFPE_HANDLER
             |IGNORE_CL_STD|OFFLINE_COMPILE)
      |RUSTICL_(FEATURES|CL_VERSION|DEVICE_TYPE|MAX_WORK_GROUPS)
      |CLOVER_(PLATFORM_VERSION|DEVICE_VERSION|DEVICE_CLC_VERSION)_OVERRIDE
      |LP_(NUM_THREADS|NATIVE_VECTOR_WIDTH)
      |CL_CONFIG_(USE_VECTORIZER|CPU_VECTORIZER_MODE|CPU_FORCE_(PRIVATE|LOCAL|GLOBAL)_MEM_SIZE)
      |GPU_(MAX_HEAP_SIZE|MAX_ALLOC_PERCENT|SINGLE_ALLOC_PERCENT|MAX_WORKGROUP_SIZE|FORCE_64BIT_PTR
            |USE_SYNC_OBJECTS|MAX_HW_QUEUES)
      |HSA_(OVERRIDE_GFX_VERSION|ENABLE_SDMA)
      |CUDA_(CACHE_DISABLE|CACHE_MAXSIZE|LAUNCH_BLOCKING|DEVICE_MAX_CONNECTIONS)
      |MALLOC_(PERTURB_|ARENA_MAX|MMAP_THRESHOLD_|TRIM_THRESHOLD_|TOP_PAD_)""",
    re.VERBOSE,
)
_PLAIN_VALUE = re.compile(r"[\w.,+-]{0,64}", re.ASCII)


def may_restore(name: str, value: str) -> bool:
    return bool(_RESTORED.fullmatch(name) and _PLAIN_VALUE.fullmatch(value))
