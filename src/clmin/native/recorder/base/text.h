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
extern struct text *line, main_line;

bool grow_line(size_t extra);
static inline void put_bytes(const char *bytes, size_t size)
{
    struct text *text = line;
    size_t length = text->length;
    if (__builtin_expect(text->capacity - length < size, 0) && !grow_line(size)) return;
    /* In this order, since for all the compiler knows the copy changes `line`. */
    char *end = text->data + length;
    text->length = length + size;
    memcpy(end, bytes, size);
}
#define PUT(literal) put_bytes(literal, sizeof literal - 1)
void put_text(const char *text);
void put_digits(uint64_t value);
static inline void put_unsigned(uint64_t value)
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
