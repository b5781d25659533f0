/* Bytes that grow. */
#include "executor.h"

#include <stdarg.h>

void add_bytes(struct buffer *buffer, const void *data, size_t size)
{
    if (buffer->length + size >= buffer->capacity) {
        buffer->capacity = 2 * (buffer->length + size) + 256;
        if (!(buffer->data = realloc(buffer->data, buffer->capacity))) give_up("out of memory");
    }
    if (size) memcpy(buffer->data + buffer->length, data, size);
    buffer->length += size;
}

void add_text(struct buffer *buffer, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    add_bytes(buffer, text, strlen(text));
}
