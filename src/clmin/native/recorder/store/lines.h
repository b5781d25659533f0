/* Stores each line, and notes in the ledger what it makes, uses, replaces and ends. */
#pragma once
#include "../../common/hash.h"
#include "ledger.h"

/* How a call that succeeded goes on mattering to its subject, after those around it have been dropped. */
enum lasting { LASTS_NOT, LASTS_AS_STATE, LASTS_AS_SETTING, LASTS_AS_BUILD, LASTS_AS_CONTENTS };

/* What a call means for the ledger. Its wrapper fills this in from the API table. */
struct effects {
    struct step *step;
    struct thing *subject;
    enum lasting lasting;
    uint64_t key;   /* it replaces the subject's earlier call with the same; 0 replaces none */
    enum kind ends; /* those that it names of this kind; or 0 */
    int references;
    bool needs_settings, completes;
};

void begin_aside(void);
void end_aside(void);
void store_aside(void);
void put_context(void);
void store_line(void);
void store_fact(uint64_t key);
void store_step(enum lasting lasting, struct name subject, uint64_t key);
void store_call_entry(struct effects *call);
void store_call_result(const struct effects *call, enum role role, bool succeeded);
void mark_lossy(const char *what, const char *why);
void forget_lossy_marks(void);

/* Small keys are the ledger's own. */
static inline uint64_t mixed_key(uint64_t key, uint64_t value)
{
    key = (key + value + 1) * PRIME1;
    return (key ^ key >> 29) | 1ull << 63;
}

static inline uint64_t text_hash(const char *text) { return content_hash(text, strlen(text)); }

/* After the parameter that names it has been written, which is when the line had `count` names. */
static inline void take_subject(struct effects *call, size_t count)
{
    if (mentions->count > count) call->subject = mentions->things[count];
}
