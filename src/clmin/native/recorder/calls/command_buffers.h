/* What a command buffer remembers: its sync points, and the host memory that its commands use. */
#pragma once
#include "../model/call.h"

unsigned revisions_lacked_by(const void *address);
void put_sync_points(const void *command_buffer, const uint32_t *values, size_t count);
void put_new_sync_point(const void *command_buffer, const uint32_t *value);
void note_recorded(struct call *call, const void *command_buffer);
