/* Whether memory keeps growing from round to round. plan/steps.py has the rule. */
#include "executor.h"

enum { LEAST_BYTES_A_ROUND = 16, LEAST_BYTES = 64 << 10, AMPLE_BYTES = 128 << 20 };
enum { LEAST_ROUNDS = 8, AMPLE_ROUNDS = 2 * LEAST_BYTES / LEAST_BYTES_A_ROUND };

static long long milliseconds_now(void) { return microseconds_now() / 1000; }

void expect_steady(struct cursor *step)
{
    static long long round, growing, before, started;
    long long rounds = take_u32(step), milliseconds = take_u32(step);
    if (plan.dry || (round++, round & (round - 1))) return;
    long long now = memory_in_use(), grown = now - before;
    before = now;
    if (round == 1) {
        started = milliseconds_now();
        return;
    }
    fprintf(stderr, "round %lld: %lld bytes more in each round\n", round, grown / (round / 2));
    growing = grown >= LEAST_BYTES_A_ROUND * (round / 2) ? growing + 1 : 0;
    long long overdue = milliseconds_now() - started - milliseconds;
    bool is_clear = growing >= 3 && grown >= LEAST_BYTES;
    bool is_last = 2 * round > rounds || (overdue >= 0 && (is_clear || round >= AMPLE_ROUNDS)) ||
                   (overdue >= 1000 && round >= LEAST_ROUNDS);
    if ((is_last && is_clear) || (growing >= 2 && grown >= AMPLE_BYTES)) {
        fputs("memory keeps growing\n", stderr);
        end_run(EXIT_FAILED);
    }
    if (is_last) end_run(0);
}
