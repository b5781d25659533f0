/* What the wrappers of a program's operations share. wrappers.py writes those, from api/builtins.py. */
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF
#define SHARED static inline __attribute__((always_inline, overloadable))

#define GROUP_ITEMS (get_local_size(0) * get_local_size(1) * get_local_size(2))
#define ITEMS (get_global_size(0) * get_global_size(1) * get_global_size(2))
#define MIRRORED(id, end) (is_mirrored ? (end) - 1 - (id) : (id))

/* The control characters tell a mark from what the kernel prints. */
SHARED void report(int site) { printf("\001clmin%d\x02", site); }
SHARED void report_edge(int site, double distance) { printf("\001clmin%d %.17g\x02", site, distance); }

SHARED uint mixed(uint one, uint other) {
    uint bits = (one ^ other) * 0x9e3779b1u;
    bits = (bits ^ bits >> 15) * 0x85ebca77u;
    return bits ^ bits >> 13;
}

SHARED uint last_bits(float x) { return as_uint(x) & 15; }
SHARED uint last_bits(double x) { return as_ulong(x) & 15; }
SHARED uint all_bits(float x) { return as_uint(x); }
SHARED uint all_bits(double x) { return as_uint2(x).x ^ as_uint2(x).y; }
SHARED double ulp(float x) { return isfinite(x) ? fmax(fabs(x) * 0x1p-23, 0x1p-149) : 0; }
SHARED double ulp(double x) { return isfinite(x) ? fmax(fabs(x) * 0x1p-52, 0x1p-1074) : 0; }

/* A choice is a seed and a place. Like a device's, the error depends on the value and not on the work-item,
 * so what is uniform stays uniform. Seeds 1 and 2 push every error one way, so that they add up. */
typedef struct { uint seed, place; } Choice;

SHARED double share_of_error(Choice choice, uint value) {
    uint bits = mixed(mixed(mixed(choice.seed, 1), choice.place), value);
    bool is_up = choice.seed <= 2 ? choice.seed == 1 : bits & 1;
    /* One to two times the bound: the checker's own result is not exact either. */
    return (is_up ? 1 : -1) * (1 + (bits >> 8) * 0x1p-24);
}

SHARED float share_of(Choice choice) { return choice.seed ? share_of_error(choice, 1) : 0; }

#define FOR_TYPE(T, LEAST_NORMAL, GREATEST)                                                         \
    SHARED T flushed(T x, Choice choice) {                                                          \
        bool may_go = MAY_FLUSH && fabs(x) < LEAST_NORMAL;                                          \
        return may_go && share_of_error(choice, 0) > 0 ? copysign((T)0, x) : x;                     \
    }                                                                                               \
    SHARED T rounded(T x, double ulps, double absolute, Choice choice) {                            \
        double share = share_of_error(choice, all_bits(x));                                         \
        if (isinf(x)) /* it may only just have overflowed */                                        \
            return (ulps > 0 || absolute != 0) && share < 0 ? copysign((T)GREATEST, x) : x;         \
        return flushed((T)(x + share * ((x != 0) * ulps * ulp(x) + absolute)), choice);             \
    }
FOR_TYPE(float, FLT_MIN, FLT_MAX)
FOR_TYPE(double, DBL_MIN, DBL_MAX)

void clmin_fill_private(private uchar *bytes, ulong size, int value) {
    __builtin_memset(bytes, value, size);
}

void clmin_fill_local(local uchar *bytes, ulong size, int value) {
    if (get_local_id(0) + get_local_id(1) + get_local_id(2) == 0)
        __builtin_memset(bytes, value, size);
    barrier(CLK_LOCAL_MEM_FENCE);
}
