/* Writes JSON into the current line. printf would cost more than the rest of a call. */
#pragma once
#include "../compiler.h"

struct constant {
    uint64_t value;
    const char *name;
};

struct text {
    char *data;
    size_t length, capacity;
};
/* Its address is never taken, so the compiler knows that no text lands on it, and keeps it in registers. */
extern struct text line;
void exchange_line(struct text *other);

/* Is copied whole, which takes no loop and no call. */
struct short_text {
    char bytes[16];
    size_t length;
};

bool grow_line(size_t extra);
INLINE bool has_room_for(size_t size)
{
    return __builtin_expect(line.capacity - line.length >= size, 1) || grow_line(size);
}

INLINE void put_start_of(const char *bytes, size_t size, size_t kept)
{
    if (!has_room_for(size)) return;
    char *end = line.data + line.length;
    line.length += kept;
    memcpy(end, bytes, size);
}

INLINE void put_bytes(const char *bytes, size_t size) { put_start_of(bytes, size, size); }
#define PUT(literal) put_bytes(literal, sizeof literal - 1)
INLINE void put_short(const struct short_text *text)
{
    put_start_of(text->bytes, sizeof text->bytes, text->length);
}
void put_text(const char *text);
void put_digits(uint64_t value);
INLINE void put_unsigned(uint64_t value)
{
    if (value < 10) put_bytes(&(char){(char)('0' + value)}, 1);
    else put_digits(value);
}
void put_signed(int64_t value);
void put_hash(uint64_t hash);
void put_hex(const void *data, size_t size);
void put_quoted(const char *text, size_t size);
void put_words(const char *text);
void put_number_field(const char *key, uint64_t value);
void put_text_field(const char *key, const char *text);
void put_exact_string(const char *text, size_t size);
void put_enum(int64_t value, const struct constant *names);
void put_bits(uint64_t value, const struct constant *names);
void put_invalid(const void *address);
