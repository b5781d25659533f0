/* Writes what a call returned, and names the objects in it. */
#pragma once
#include "../model/call.h"

void put_status(int32_t status);
void put_created(struct call *call, enum kind kind, const void *result, const int32_t *error);
void put_out_handles(struct call *call, const char *param, enum kind kind, const void *array, size_t count,
                     const uint32_t *written);
void put_answer(struct call *call, const void *subject, uint32_t query, const void *room, size_t size,
                const size_t *written);
struct name name_of_binary(const void *data, size_t size);
void forget_binaries(void);
