/* XXH64 with seed 0, which names blobs and fingerprints data that was read back. */
#ifndef CLMIN_HASH_H
#define CLMIN_HASH_H
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define PRIME1 0x9E3779B185EBCA87ULL
#define PRIME2 0xC2B2AE3D27D4EB4FULL
#define PRIME3 0x165667B19E3779F9ULL
#define PRIME4 0x85EBCA77C2B2AE63ULL
#define PRIME5 0x27D4EB2F165667C5ULL

static inline uint64_t rotate_left(uint64_t value, int bits) { return value << bits | value >> (64 - bits); }

static inline uint64_t hash_round(uint64_t state, uint64_t input)
{
    return rotate_left(state + input * PRIME2, 31) * PRIME1;
}

static inline uint64_t load_bytes(const unsigned char *from, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, from, size);
    return value;
}

static inline uint64_t content_hash(const void *data, size_t size)
{
    const unsigned char *at = data, *end = at + size;
    uint64_t hash = PRIME5;
    if (size >= 32) {
        uint64_t a = PRIME1 + PRIME2, b = PRIME2, c = 0, d = -PRIME1;
        for (; end - at >= 32; at += 32) {
            a = hash_round(a, load_bytes(at, 8));
            b = hash_round(b, load_bytes(at + 8, 8));
            c = hash_round(c, load_bytes(at + 16, 8));
            d = hash_round(d, load_bytes(at + 24, 8));
        }
        hash = rotate_left(a, 1) + rotate_left(b, 7) + rotate_left(c, 12) + rotate_left(d, 18);
        const uint64_t lanes[] = {a, b, c, d};
        for (int i = 0; i < 4; i++) hash = (hash ^ hash_round(0, lanes[i])) * PRIME1 + PRIME4;
    }
    hash += size;
    for (; end - at >= 8; at += 8)
        hash = rotate_left(hash ^ hash_round(0, load_bytes(at, 8)), 27) * PRIME1 + PRIME4;
    for (; end - at >= 4; at += 4)
        hash = rotate_left(hash ^ load_bytes(at, 4) * PRIME1, 23) * PRIME2 + PRIME3;
    for (; at < end; at++) hash = rotate_left(hash ^ *at * PRIME5, 11) * PRIME1;
    hash = (hash ^ hash >> 33) * PRIME2;
    hash = (hash ^ hash >> 29) * PRIME3;
    return hash ^ hash >> 32;
}
#endif
