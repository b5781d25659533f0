"""The words that belong to OpenCL C rather than to a program."""

import re
from functools import lru_cache


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _with_underscores(text: str) -> frozenset[str]:
    return _words(text) | {"__" + word for word in text.split()}


KERNEL = _with_underscores("kernel")
ATTRIBUTE = _words("__attribute__ __attribute")
TAG_KEYWORDS = _words("struct union enum")
OPTIONAL_QUALIFIERS = _with_underscores("private generic read_only restrict inline") | _words(
    "const volatile static register __restrict__ __inline__"
)
"""Those that a program usually compiles without."""
QUALIFIERS = (
    KERNEL
    | OPTIONAL_QUALIFIERS
    | _with_underscores("global local constant write_only read_write")
    | _words("extern pipe")
)
C_TYPES = _words("void char short int long float double signed unsigned")
C_KEYWORDS = (
    C_TYPES
    | TAG_KEYWORDS
    | _words("break case continue default do else for goto if return sizeof switch typedef while")
)

INTEGER_TYPES = _words(
    """char uchar short ushort int uint long ulong signed unsigned _Bool bool
    size_t ptrdiff_t intptr_t uintptr_t"""
)
_NUMERIC = r"(u?(?:char|short|int|long)|half|float|double)(2|3|4|8|16)?"
_NUMERIC_TYPE = re.compile(_NUMERIC)
COMPONENT = re.compile(r"[xyzw]{1,4}|[xyzw]{8}|[xyzw]{16}|[rgba]{1,4}|[sS][0-9a-fA-F]{1,16}|lo|hi|even|odd")
CONVERSION = re.compile(r"%[-+ #0]{0,5}\d{0,3}(?:\.\d{0,3})?(?:v\d{1,2})?(?:hh|hl|h|l)?[diouxXfFeEgGaAcsp%]")
_OTHER_TYPE = re.compile(
    r"""void|image[123]d(_array|_buffer)?(_msaa)?(_depth)?_t
    |(sampler|event|queue|ndrange|clk_event|reserve_id|kernel_enqueue_flags)_t|cl_mem_fence_flags
    |memory_(order|scope)|atomic_(u?int|u?long|half|float|double|flag|(size|ptrdiff|u?intptr)_t)""",
    re.VERBOSE,
)

_FAMILIES = re.compile(
    rf"""convert_{_NUMERIC}(_sat)?(_rt[eznp])?|as_({_NUMERIC}|(size|ptrdiff|u?intptr)_t)
    |v(load|store)(a?_half)?(2|3|4|8|16)?(_rt[eznp])?|(read|write)_image(f|i|ui|h)
    |(native|half)_(cos|divide|exp|exp2|exp10|log|log2|log10|powr|recip|rsqrt|sin|sqrt|tan)
    |atom(ic)?_(fetch_)?(add|sub|xchg|inc|dec|cmpxchg|min|max|and|or|xor)(_explicit)?
    |atomic_(init|load|store|exchange|compare_exchange_(strong|weak)|flag_(test_and_set|clear))(_explicit)?
    |(work|sub)_group_(barrier|all|any|broadcast|(reduce|scan_(in|ex)clusive)_(add|min|max))
    |((work|sub)_group_)?(reserve|commit)_(read|write)_pipe
    |get_(global|local|enqueued_local|group|sub_group|max_sub_group|sub_group_local)_(size|id|linear_id|offset)
    |get_image_(width|height|depth|dim|array_size|channel_(data_type|order)|num_(samples|mip_levels))
    |memory_order_(relaxed|acquire|release|acq_rel|seq_cst)
    |memory_scope_(work_item|sub_group|work_group|device|all_svm_devices|all_devices)
    |(FLT|DBL|HALF)_(DIG|MANT_DIG|(MAX|MIN)(_10_EXP|_EXP)?|RADIX|EPSILON)|[SU]?(CHAR|SHRT|INT|LONG)_(MAX|MIN)
    |M_(E|LOG2E|LOG10E|LN2|LN10|PI|PI_2|PI_4|1_PI|2_PI|2_SQRTPI|SQRT2|SQRT1_2)(_[FH])?
    |FP_(FAST_FMA(F|_HALF)?|ILOGB0|ILOGBNAN)|CL_VERSION_\d_\d""",
    re.VERBOSE,
)
_FUNCTIONS = _words(
    """abs abs_diff acos acosh acospi add_sat all any asin asinh asinpi async_work_group_copy
    async_work_group_strided_copy atan atan2 atan2pi atanh atanpi atomic_work_item_fence barrier
    bit_reverse bitfield_extract_signed bitfield_extract_unsigned bitfield_insert bitselect
    capture_event_profiling_info cbrt ceil clamp clz copysign cos cosh cospi create_user_event cross ctz
    degrees distance dot dot_acc_sat enqueue_kernel enqueue_marker erf erfc exp exp10 exp2 expm1 fabs
    fast_distance fast_length fast_normalize fdim floor fma fmax fmin fmod fract frexp get_default_queue
    get_enqueued_num_sub_groups get_fence get_kernel_preferred_work_group_size_multiple
    get_kernel_work_group_size get_num_groups get_num_sub_groups get_pipe_max_packets get_pipe_num_packets
    get_work_dim hadd hypot ilogb is_valid_event is_valid_reserve_id isequal isfinite isgreater
    isgreaterequal isinf isless islessequal islessgreater isnan isnormal isnotequal isordered isunordered
    ldexp length lgamma lgamma_r log log10 log1p log2 logb mad mad24 mad_hi mad_sat max maxmag mem_fence min
    minmag mix modf mul24 mul_hi nan ndrange_1D ndrange_2D ndrange_3D nextafter normalize popcount pow pown
    powr prefetch printf radians read_mem_fence read_pipe release_event remainder remquo retain_event rhadd
    rint rootn rotate round rsqrt select set_user_event_status shuffle shuffle2 sign signbit sin sincos sinh
    sinpi smoothstep sqrt step sub_sat tan tanh tanpi tgamma to_global to_local to_private trunc upsample
    vec_step wait_group_events write_mem_fence write_pipe"""
)
_OTHER_WORDS = _words(
    """asm auto defined typeof true false NULL NAN INFINITY MAXFLOAT HUGE_VAL HUGE_VALF CHAR_BIT
    ATOMIC_VAR_INIT ATOMIC_FLAG_INIT CL_COMPLETE CL_RUNNING CL_SUBMITTED CL_QUEUED kernel_exec
    _Pragma _Alignas _Alignof _Atomic _Generic _Noreturn _Static_assert __VA_ARGS__
    aligned always_inline convergent endian ext_vector_type noinline nosvm opencl_unroll_hint optnone
    overloadable packed reqd_work_group_size unused vec_type_hint vector_size work_group_size_hint"""
)
# Spelled out, since a prefix proves nothing: an author may call an image `img_in` or a clock `CLK_RATE`.
_CONSTANTS = re.compile(
    r"""CLK_((GLOBAL|LOCAL|IMAGE)_MEM_FENCE|ADDRESS_(NONE|CLAMP(_TO_EDGE)?|(MIRRORED_)?REPEAT)
        |FILTER_(NEAREST|LINEAR)|NORMALIZED_COORDS_(TRUE|FALSE)|A|RA|(R|RG|s?RGB)x?|s?RGBA|s?BGRA|ARGB|ABGR
        |INTENSITY|LUMINANCE|DEPTH(_STENCIL)?|(HALF_)?FLOAT|(UN)?SIGNED_INT(8|16|32)|[SU]NORM_INT(8|16|24)
        |UNORM_(SHORT_5[56]5|INT_101010(_2)?)|SUCCESS|NULL_(EVENT|QUEUE|RESERVE_ID)|DEVICE_QUEUE_FULL
        |ENQUEUE_(FAILURE|FLAGS_(NO_WAIT|WAIT_KERNEL|WAIT_WORK_GROUP))|EVENT_ALLOCATION_FAILURE
        |INVALID_(ARG_SIZE|EVENT_WAIT_LIST|NDRANGE|QUEUE)|OUT_OF_RESOURCES|PROFILING_COMMAND_EXEC_TIME)
    |__(FILE|LINE|func|FUNCTION|COUNTER|VA_OPT|OPENCL_(C_|CPP_)?VERSION|ENDIAN_LITTLE|IMAGE_SUPPORT
        |FAST_RELAXED_MATH|EMBEDDED_PROFILE|ROUNDING_MODE|clang)__
    |__opencl_c_(3d_image_writes|atomic_order_(acq_rel|seq_cst)|atomic_scope_(device|all_devices)|fp64|int64
        |device_enqueue|generic_address_space|(read_write_)?images|pipes|program_scope_global_variables
        |subgroups|work_group_collective_functions|integer_dot_product_input_4x8bit(_packed)?)""",
    re.VERBOSE,
)
_EXTENSIONS = re.compile(
    r"""cl_khr_(fp(16|64)|(global|local)_int32_(base|extended)_atomics|int64_(base|extended)_atomics
        |3d_image_writes|byte_addressable_store|depth_images|extended_bit_ops|gl_msaa_sharing|subgroups
        |integer_dot_product|mipmap_image(_writes)?|srgb_image_writes|select_fprounding_mode
        |subgroup_(ballot|clustered_reduce|extended_types|non_uniform_(arithmetic|vote)|rotate
            |shuffle(_relative)?))
    |cles_khr_int64|cl_ext_(float_atomics|atomic_counters_(32|64))|cl_clang_storage_class_specifiers
    |cl_(amd|arm|intel)_printf|cl_amd_(fp64|media_ops2?)|cl_nv_pragma_unroll
    |cl_intel_(subgroups(_char|_short|_long)?|required_subgroup_size)
    |sub_group_(elect|(inverse_)?ballot|broadcast_first|shuffle(_xor|_up|_down)?|(clustered_)?rotate
        |ballot_(bit_(count|extract)|(in|ex)clusive_scan|find_[lm]sb)|non_uniform_(all|any|all_equal|broadcast)
        |(non_uniform_(reduce|scan_(in|ex)clusive)|clustered_reduce)_(add|mul|min|max|(logical_)?(and|x?or)))
    |get_sub_group_(eq|ge|gt|le|lt)_mask|dot(_acc_sat)?_4x8packed_(uu_uint|(ss|su|us)_int)
    |intel_sub_group_(shuffle(_xor|_up|_down)?|broadcast|(reduce|scan_(in|ex)clusive)_(add|min|max)
        |block_(read|write)(_u[csil])?(2|4|8|16)?)
    |amd_(bfe|bfm|(bit|byte)align|lerp|(max|median|min)3|m?q?sad|sad(4|d|hi|w)|pack|unpack[0-3])
    |arm_dot(_acc(_sat)?)?|intel_reqd_sub_group_size|clk_profiling_info|__kernel_exec
    |__(asm|attribute|typeof|alignof|volatile|const)(__)?
    |__(aligned|always_inline|extension|noinline|overloadable|packed|unused)__""",
    re.VERBOSE,
)
DIRECTIVES = _words(
    "if ifdef ifndef elif else endif define undef include include_next pragma line error warning"
)
PRAGMA_WORDS = _words(
    "OPENCL EXTENSION FP_CONTRACT STDC ON OFF DEFAULT enable disable begin end unroll nounroll once pack"
    " push pop clang loop vectorize interleave unroll_count full"
)
STANDARD_OPTION = re.compile(
    r"""-(w|g|O[0-3]|Werror|create-library|enable-link-options)
    |-cl-(std=(CL\d\.\d|CLC\+\+\d*)|opt-disable|mad-enable|no-signed-zeros|unsafe-math-optimizations
        |finite-math-only|fast-relaxed-math|single-precision-constant|denorms-are-zero|kernel-arg-info
        |fp32-correctly-rounded-divide-sqrt|uniform-work-group-size|no-subgroup-ifp|strict-aliasing)""",
    re.VERBOSE,
)
_DRIVER_PREFIX = re.compile(r"__|(cl|cles|CL|CLK|intel|amd|amdgpu|arm|qcom|img|sub_group|work_group)_")


def numeric_type(word: str) -> tuple[str, int] | None:
    """Returns the element type and the number of lanes, of a scalar or vector of a fixed size."""
    found = _NUMERIC_TYPE.fullmatch(word)
    return (found[1], int(found[2] or 1)) if found else None


def is_image_type(word: str) -> bool:
    return word.startswith("image") and is_builtin_type(word)


@lru_cache(maxsize=4096)
def is_builtin_type(word: str) -> bool:
    return word in INTEGER_TYPES or bool(numeric_type(word) or _OTHER_TYPE.fullmatch(word))


def is_builtin(word: str) -> bool:
    """Whether the language, or a well-known extension, defines this very word."""
    known = (C_KEYWORDS, QUALIFIERS, ATTRIBUTE, _FUNCTIONS, _OTHER_WORDS)
    is_listed = any(word in words for words in known) or is_builtin_type(word)
    return is_listed or any(pattern.fullmatch(word) for pattern in (_FAMILIES, _CONSTANTS, _EXTENSIONS))


def has_driver_prefix(word: str) -> bool:
    """Whether the word is named like a driver's own macros and extensions, of which there is no full list."""
    return _DRIVER_PREFIX.match(word) is not None
