/* Follows who may write host memory: SVM, maps, CL_MEM_USE_HOST_PTR and non-blocking reads. */
#pragma once
#include "call.h"
#include "objects.h"

enum access { ACCESS_NONE, ACCESS_READ, ACCESS_WRITE };

void touch(struct call *call, struct region *region);
void put_host(struct call *call, const void *pointer, size_t size, enum access access, bool has_gaps);
void put_svm(struct call *call, const void *pointer, size_t size);
void put_mapped(struct call *call, const void *owner, const void *pointer);
void before_command(struct call *call);
void settle_new_region(struct call *call, bool succeeded);
void after_wait(const struct call *call);
void note_map(struct call *call, const void *mem, void *start, size_t offset, size_t size, uint64_t flags);
void note_map_image(struct call *call, const void *image, void *start, const size_t *region,
                    const size_t *row_pitch, const size_t *slice_pitch, uint64_t flags);
void note_svm_map(struct call *call, void *start, size_t size, uint64_t flags);
void note_unmap(struct call *call);
void restore_map(struct region *map);
void drop_last_map(struct object *object);
void forget_host_memory(void);
