/* Reads a plan, a request or a command line, never past its end. */
#include "executor.h"

#include <stdarg.h>

/* The run could not be made; that says nothing about the driver. */
_Noreturn void leave(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("clmin-executor: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    quit(status);
}

const unsigned char *take(struct cursor *cursor, uint64_t size)
{
    if (size > (uint64_t)(cursor->end - cursor->at)) give_up("the plan ends too soon");
    cursor->at += size;
    return cursor->at - size;
}

uint8_t take_u8(struct cursor *cursor) { return *take(cursor, 1); }

uint32_t take_u32(struct cursor *cursor)
{
    uint32_t value;
    memcpy(&value, take(cursor, sizeof value), sizeof value);
    return value;
}

uint64_t take_u64(struct cursor *cursor)
{
    uint64_t value;
    memcpy(&value, take(cursor, sizeof value), sizeof value);
    return value;
}

struct cursor take_section(struct cursor *cursor)
{
    uint32_t size = take_u32(cursor);
    const unsigned char *start = take(cursor, size);
    return (struct cursor){start, start + size};
}

const char *take_string(struct cursor *cursor)
{
    struct cursor text = take_section(cursor);
    if (text.at == text.end || text.end[-1]) give_up("a string in the plan has no end");
    return (const char *)text.at;
}

char **split_at_command(char **words)
{
    while (*words && strcmp(*words, "--")) words++;
    if (*words) *words++ = NULL;
    return words;
}
