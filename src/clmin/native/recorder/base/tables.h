/* What the API table says. generate_wrappers.py writes tables.c. */
#pragma once
#include "../../api.h"
#include "text.h"

extern const struct short_text LABEL_OPENINGS[]; /* a quote and the name of each kind */
extern const char *const EXPORT_NAMES[], *const RECORDED_PREFIXES[];
extern const struct constant names_error[];
extern const char *const TAKE_CONTENTS[]; /* the functions whose data may be replaced by zeros */
extern const struct counting {
    const char *retain, *release, *param;
} COUNTING[KIND_COUNT];
enum kind kind_of_answer(uint32_t query);
