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

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define LOAD_RELAXED(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define STORE_RELAXED(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
