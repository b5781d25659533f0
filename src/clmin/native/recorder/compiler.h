/* What the recorder needs beyond ISO C. GCC and Clang have it on every system. */
#pragma once
#include "../common/thread_local.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __ELF__
#define EXPORT __attribute__((visibility("default")))
#else
#define EXPORT __attribute__((dllexport))
#endif

#define CALLER() __builtin_extract_return_addr(__builtin_return_address(0))
/* Sanitizers free memory and look functions up before their own runtime is ready. */
#define UNSANITIZED __attribute__((no_sanitize("thread", "address")))

/* The wrappers use up what the compiler would inline by itself. */
#define INLINE static inline __attribute__((always_inline))
/* For the stages of every call, which take in all that they call, but for what is APART or RARE. */
#define FLAT __attribute__((flatten))
#define APART __attribute__((noinline))
#define RARE __attribute__((cold, noinline))

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define LOAD_RELAXED(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define STORE_RELAXED(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
