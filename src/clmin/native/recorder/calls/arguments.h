/* Writes the arguments that are not bulk memory. A pointer that cannot be read is written as invalid. */
#pragma once
#include "../base/text.h"
#include "../model/call.h"

bool begin_array(const void *array, size_t count, size_t width);
bool begin_struct(const void *pointer, size_t size);
void put_handle(struct call *call, const void *address);
void put_handles(struct call *call, const void *array, size_t count);
void put_svms(struct call *call, const void *array, size_t count);
void put_sizes(const void *array, size_t count);
void put_properties(const void *list, size_t width, const struct constant *keys);
void put_string(const char *text);
void put_strings(const void *array, const size_t *lengths, size_t count);
void put_binaries(const void *array, const size_t *lengths, size_t count);
void put_kernel_argument(struct call *call, const void *value, size_t size);
void note_argument(struct call *call, const void *kernel, uint32_t index);
void put_given(const void *pointer);
void put_out_array(struct call *call, const void *array, size_t count);
void put_info_room(struct call *call, const void *subject, uint32_t query, const void *room, size_t size);
