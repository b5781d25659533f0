#include "text.h"
#include "memory.h"

struct text line;
static const char HEX[] = "0123456789abcdef";

void exchange_line(struct text *other)
{
    struct text held = line;
    line = *other;
    *other = held;
}

RARE bool grow_line(size_t extra)
{
    size_t capacity = 2 * (line.length + extra) + 1024;
    char *data = reallocate(line.data, capacity);
    if (!data) return false;
    line.data = data;
    line.capacity = capacity;
    return true;
}

void put_text(const char *text) { put_bytes(text, strlen(text)); }

void put_digits(uint64_t value)
{
    enum { MAX_DIGITS = 20 };
    if (!has_room_for(MAX_DIGITS)) return;
    size_t count = 1;
    for (uint64_t bound = 10; count < MAX_DIGITS && value >= bound; bound *= 10) count++;
    char *at = line.data + (line.length += count);
    for (; value >= 100; value /= 100) {
        unsigned pair = (unsigned)(value % 100);
        *--at = (char)('0' + pair % 10);
        *--at = (char)('0' + pair / 10);
    }
    *--at = (char)('0' + (unsigned)value % 10);
    if (value >= 10) *--at = (char)('0' + (unsigned)value / 10);
}

void put_signed(int64_t value)
{
    if (value < 0) PUT("-");
    put_unsigned(value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void put_hex(const void *data, size_t size)
{
    if (!has_room_for(2 * size + 2)) return;
    char *to = line.data + line.length;
    *to++ = '"';
    for (const unsigned char *at = data; size--; at++) {
        memcpy(to, (char[]){HEX[*at >> 4], HEX[*at & 15]}, 2);
        to += 2;
    }
    *to++ = '"';
    line.length = (size_t)(to - line.data);
}

void put_hash(uint64_t hash)
{
    uint64_t big_endian = __builtin_bswap64(hash);
    put_hex(&big_endian, sizeof big_endian);
}

/* The length of the UTF-8 sequence here, or 0 if it is malformed. */
static size_t sequence_length(const unsigned char *at, size_t left)
{
    if (*at < 0x80) return 1;
    size_t length = *at < 0xc2 ? 0 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : *at < 0xf5 ? 4 : 0;
    if (!length || length > left) return 0;
    unsigned low = *at == 0xe0   ? 0xa0
                   : *at == 0xf0 ? 0x90
                                 : 0x80,
             high = *at == 0xed   ? 0x9f
                    : *at == 0xf4 ? 0x8f
                                  : 0xbf;
    if (at[1] < low || at[1] > high) return 0;
    for (size_t i = 2; i < length; i++)
        if ((at[i] & 0xc0) != 0x80) return 0;
    return length;
}

/* Bytes that are not UTF-8 become question marks. */
void put_quoted(const char *text, size_t size)
{
    PUT("\"");
    for (size_t i = 0, length; i < size; i += length ? length : 1) {
        unsigned char byte = (unsigned char)text[i];
        length = sequence_length((const unsigned char *)text + i, size - i);
        if (!length) PUT("?");
        else if (byte == '\n') PUT("\\n");
        else if (byte == '"' || byte == '\\') put_bytes((char[]){'\\', (char)byte}, 2);
        else if (byte < ' ' || byte == 0x7f)
            put_bytes((char[]){'\\', 'u', '0', '0', HEX[byte >> 4], HEX[byte & 15]}, 6);
        else put_bytes(text + i, length);
    }
    PUT("\"");
}

void put_words(const char *text) { put_quoted(text, strlen(text)); }

void put_number_field(const char *key, uint64_t value)
{
    put_text(key);
    put_unsigned(value);
}

void put_text_field(const char *key, const char *text)
{
    put_text(key);
    put_words(text);
}

void put_exact_string(const char *text, size_t size)
{
    size_t valid = 0;
    for (size_t length;
         valid < size && (length = sequence_length((const unsigned char *)text + valid, size - valid));)
        valid += length;
    if (valid == size) {
        put_quoted(text, size);
        return;
    }
    PUT("{\"hex\":");
    put_hex(text, size);
    PUT("}");
}

static bool put_constant(uint64_t value, const struct constant *names)
{
    while (names->name && names->value != value) names++;
    if (!names->name) return false;
    PUT("\"");
    put_text(names->name);
    PUT("\"");
    return true;
}

void put_enum(int64_t value, const struct constant *names)
{
    if (!put_constant((uint64_t)value, names)) put_signed(value);
}

void put_bits(uint64_t value, const struct constant *names)
{
    if (put_constant(value, names)) return;
    size_t start = line.length;
    uint64_t left = value;
    for (; names->name; names++) {
        if (!(left & names->value) || names->value & (names->value - 1)) continue;
        put_text(left == value ? "\"" : "|");
        put_text(names->name);
        left &= ~names->value;
    }
    if (value && !left) {
        PUT("\"");
        return;
    }
    line.length = start;
    put_unsigned(value);
}

void put_invalid(const void *address)
{
    if (!address) {
        PUT("null");
        return;
    }
    PUT("{\"invalid\":");
    put_unsigned((uintptr_t)address);
    PUT("}");
}
