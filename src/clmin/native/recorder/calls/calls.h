/* The two halves of recording a call, and the threads that make calls. */
#pragma once
#include "../model/call.h"

bool start_recording(void);
bool begin_call(struct call *call, enum role role, void *real);
void begin_arguments(const struct call *call);
void store_entry(struct call *call);
void begin_result(struct call *call);
void store_result(struct call *call, bool succeeded);
void forget_calls(void);

typedef uintptr_t word;
#define ANY_PARAMETERS                                                                                       \
    word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l, word m,  \
        word n, word o, word p, word q, word r
#define ANY_ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r
word call_unrecorded(const char *name, void *real, ANY_PARAMETERS);
