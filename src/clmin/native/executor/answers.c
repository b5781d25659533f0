/* What the driver answered: reported for comparison, or checked against what the plan expects. */
#include "executor.h"

#include <math.h>

#include "../common/hash.h"

enum { MOST_DATA = 256 << 20 }; /* beyond that, hashes will do */

void report(uint32_t kind, int32_t call, const void *data, size_t size)
{
    static bool lock;
    uint32_t record[5] = {kind, (uint32_t)call, (uint32_t)size};
    /* Most are a status or a hash, which then take one write. */
    size_t head = 3 * sizeof *record, joined = size <= sizeof record - head ? size : 0;
    memcpy(&record[3], data, joined);
    take_spin_lock(&lock);
    if (!write_all(channel(RESULTS), record, head + joined) ||
        !write_all(channel(RESULTS), data, size - joined))
        give_up("cannot write results: No space left on device");
    give_spin_lock(&lock);
}

void observe(struct cursor *step)
{
    int32_t call = (int32_t)take_u32(step);
    const char *data = take_address(step);
    uint64_t size = take_u64(step);
    if (plan.dry || !data) return;
    static uint64_t reported;
    if (plan.flags & REPORT_DATA && call >= plan.first_reported &&
        (__atomic_fetch_add(&reported, size, __ATOMIC_RELAXED) < MOST_DATA || !(plan.flags & REPORT_HASHES)))
        report(RESULT_DATA, call, data, size < INT32_MAX / 2 ? (size_t)size : INT32_MAX / 2);
    if (plan.flags & REPORT_HASHES)
        report(RESULT_HASH, call, &(uint64_t){content_hash(data, (size_t)size)}, 8);
}

/* `kind` is i, u or f. */
static double value_at(const char *place, char kind, size_t width)
{
    union {
        uint64_t bits;
        float single;
        double wide;
    } value = {0};
    memcpy(&value, place, width);
    unsigned unused = 64 - 8 * (unsigned)width;
    if (kind == 'u') return (double)value.bits;
    if (kind == 'i') return (double)((int64_t)(value.bits << unused) >> unused);
    if (width != 2) return width == sizeof(float) ? value.single : value.wide;
    int exponent = value.bits >> 10 & 31, fraction = value.bits & 1023;
    double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    return (value.bits >> 15 ? -1 : 1) * (exponent < 31 ? size : fraction ? NAN : INFINITY);
}

static double take_double(struct cursor *step)
{
    double value;
    return *(double *)memcpy(&value, take(step, sizeof value), sizeof value);
}

void expect(struct cursor *step, struct scratch *scratch)
{
    const char *result = take_address(step);
    uint64_t size = take_u64(step);
    char kind = (char)take_u8(step);
    size_t width = take_u8(step);
    double tolerance = take_double(step), slack = take_double(step);
    if (!width || width > 8) give_up("no value is %zu bytes wide", width);
    bool is_in_memory = take_u8(step);
    char *expected = is_in_memory ? take_address(step) : plan.dry ? NULL : temporary(scratch, size);
    if (!is_in_memory) take_content(step, expected, size);
    for (size_t at = 0; !plan.dry && expected && at + width <= size; at += width) {
        if (!memcmp(result + at, expected + at, width)) continue;
        double got = value_at(result + at, kind, width), wanted = value_at(expected + at, kind, width);
        bool is_close = isfinite(wanted) && fabs(got - wanted) <= fmax(tolerance * fabs(wanted), slack);
        if ((isnan(got) && isnan(wanted)) || (is_close && (kind == 'f' || slack > 0))) continue;
        fprintf(stderr, "wrong result: at byte %zu\n", at);
        end_run(EXIT_FAILED);
    }
}

static file_t printed = NO_FILE;

/* Kernels print to standard output, and drivers' own remarks go to standard error. */
void keep_printed_apart(void)
{
    if ((printed = temporary_file(".")) == NO_FILE || !print_to(printed))
        give_up("cannot keep the output: %s", last_error());
}

void report_printed(void)
{
    size_t size = printed == NO_FILE ? 0 : file_size(printed);
    char *text = size ? map_file(printed, size, true) : NULL;
    printed = NO_FILE; /* giving up ends the run too, and would come back here */
    if (text) report(RESULT_PRINTED, 0, text, as_plain_lines(text, size));
}
