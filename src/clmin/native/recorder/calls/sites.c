#include "sites.h"
#include "../../common/named.h"
#include "../base/self.h"
#include "../base/text.h"
#include "../store/lines.h"
#include "python.h"

enum { MAX_SITES = 1 << 13, SLOT_BITS = 14, MAX_MODULES = 256, MAX_FRAMES = 16 };
/* Callers come in endless combinations, and must leave room for the calls themselves. */
enum { MAX_SITES_WITH_CALLERS = MAX_SITES / 2 };
enum { IN_SCRIPT = MAX_SITES }; /* in place of an inner site, for a line of Python */

struct site {
    uint64_t key; /* the return address, or a hash of the script's line */
    uintptr_t function;
    unsigned inner, module, frame_size;
    bool is_described; /* if not, the key is known to lead nowhere */
    bool is_in_binding;
};

/* Both are numbered from 1. */
static struct site sites[MAX_SITES];
static struct module {
    uint64_t identity;
    uintptr_t code;
    bool is_unloaded;
} modules[MAX_MODULES];
static uint16_t slots[1 << SLOT_BITS];
static unsigned site_count, module_count, unloads_running;

static uint16_t *slot_of(unsigned inner, uint64_t key)
{
    size_t at = (size_t)((key + inner) * 0x9e3779b97f4a7c15 >> (64 - SLOT_BITS));
    for (;; at = (at + 1) % COUNT_OF(slots)) {
        const struct site *site = &sites[slots[at]];
        if (!slots[at] || (site->key == key && site->inner == inner && !modules[site->module].is_unloaded))
            return &slots[at];
    }
}

static bool has_room(unsigned inner)
{
    return site_count + 1 < (inner && inner != IN_SCRIPT ? MAX_SITES_WITH_CALLERS : MAX_SITES);
}

static unsigned add_site(struct site site)
{
    sites[++site_count] = site;
    return *slot_of(site.inner, site.key) = (uint16_t)site_count;
}

/* One name for all these lines: a reader that does not know them takes each name for a platform. */
#define DESCRIBE "{\"describe\":\"call sites\""

static uint64_t identity_of(const struct loaded_module *module)
{
    uint64_t build = module->build_id ? content_hash(module->build_id, module->build_id_size) : 0;
    return text_hash(module->name) ^ build ^ module->bias;
}

static void describe_module(unsigned number, const struct loaded_module *module)
{
    uint64_t modified;
    put_number_field(DESCRIBE ",\"module\":", number);
    put_text_field(",\"path\":", module_path(module));
    if (module->build_id) {
        PUT(",\"build_id\":");
        put_hex(module->build_id, module->build_id_size);
    } else if (module_time(module, &modified)) {
        put_number_field(",\"modified\":", modified);
    }
    store_line();
}

static unsigned number_of_module(const struct loaded_module *module, uintptr_t code)
{
    uint64_t identity = identity_of(module);
    for (unsigned i = 1; i <= module_count; i++)
        if (modules[i].identity == identity && !modules[i].is_unloaded) return i;
    if (module_count + 1 == MAX_MODULES) return 0;
    modules[++module_count] = (struct module){identity, code, false};
    describe_module(module_count, module);
    return module_count;
}

static bool is_recorder(uintptr_t code)
{
    struct loaded_module module, own;
    return code && find_module(code, &module) && find_module((uintptr_t)is_recorder, &own) &&
           module.headers == own.headers;
}

/* Lets go of the lock meanwhile. */
RARE static unsigned learn_site(unsigned inner, struct frame frame)
{
    uintptr_t code = frame.return_address - 1, called = sites[inner].function;
    struct loaded_module module;
    struct call_facts facts = {0};
    unlock();
    /* A callback that ends in a jump to OpenCL returns straight to the recorder. */
    bool is_real = find_module(code, &module) && !is_recorder(code);
    /* A frame's size can vary, so what lay at its end counts only if it follows a call to that function. */
    if (is_real && inner)
        is_real =
            examine_call(&module, (struct frame){frame.return_address, 0}, self.stack).destination == called;
    if (is_real) facts = examine_call(&module, frame, self.stack);
    bool is_direct = is_real && (inner || is_recorder(facts.destination));
    bool is_in_binding = is_real && !inner && is_python_binding(&module);
    lock();
    unsigned known = *slot_of(inner, frame.return_address);
    if (known || !has_room(inner)) return known;
    struct site site = {frame.return_address,       facts.function, inner,        0,
                        (unsigned)facts.frame_size, false,          is_in_binding};
    if (is_real && !is_in_binding) site.module = number_of_module(&module, code);
    if (!(site.is_described = site.module)) return add_site(site);
    put_number_field(DESCRIBE ",\"site\":", add_site(site));
    put_number_field(",\"module\":", site.module);
    put_number_field(",\"offset\":", frame.return_address - module.bias);
    if (inner) put_number_field(",\"inner\":", inner);
    if (facts.callee && !inner) put_number_field(",\"callee\":", facts.callee - module.bias);
    if (is_direct) PUT(",\"direct\":true");
    store_line();
    return site_count;
}

static unsigned site_at(unsigned inner, struct frame frame)
{
    unsigned known = *slot_of(inner, frame.return_address);
    return known || !has_room(inner) ? known : learn_site(inner, frame);
}

APART static unsigned site_in_script(void)
{
    struct script_line found;
    unlock();
    bool is_found = find_script_line(&found);
    lock();
    if (!is_found) return 0;
    uint64_t parts[] = {text_hash(found.file), text_hash(found.function), (uint64_t)found.number};
    uint64_t key = content_hash(parts, sizeof parts);
    unsigned known = *slot_of(IN_SCRIPT, key);
    if (known || !has_room(IN_SCRIPT)) return known;
    put_number_field(DESCRIBE ",\"site\":", add_site((struct site){.key = key, .inner = IN_SCRIPT}));
    put_text_field(",\"file\":", found.file);
    put_number_field(",\"line\":", (uint64_t)found.number);
    put_text_field(",\"function\":", found.function);
    store_line();
    return site_count;
}

/* With the lock held, which it lets go of meanwhile. */
RARE static void notice_unloaded_modules(void)
{
    forget_unwinder();
    for (unsigned i = 1; i <= module_count; i++) {
        struct module known = modules[i];
        struct loaded_module now;
        if (known.is_unloaded) continue;
        unlock();
        bool is_same = find_module(known.code, &now) && identity_of(&now) == known.identity;
        lock();
        modules[i].is_unloaded |= !is_same;
    }
}

/* Returns the outermost site known of this thread's call, or 0. It needs the lock and an empty line, and may
 * let go of the lock meanwhile. */
UNSANITIZED unsigned find_site(void)
{
    struct frame frame = self.caller;
#ifdef __arm__
    frame.return_address &= ~(uintptr_t)1; /* marks Thumb code */
#endif
    if (unloads_running) notice_unloaded_modules();
    unsigned site = site_at(0, frame);
    if (sites[site].is_in_binding) return site_in_script();
    if (!sites[site].is_described) return 0;
    for (int depth = 1; depth < MAX_FRAMES && sites[site].frame_size; depth++) {
        if (frame.stack < (uintptr_t)self.stack.low) break; /* a coroutine's stack, whose end is unknown */
        if ((frame.stack += sites[site].frame_size) > (uintptr_t)self.stack.high) break;
        frame.return_address = ((const uintptr_t *)frame.stack)[-1];
        unsigned outer = site_at(site, frame);
        if (!sites[outer].is_described) break;
        site = outer;
    }
    return site;
}

void put_site(unsigned site)
{
    if (!site) return;
    PUT(",\"site\":");
    put_unsigned(site);
}

/* Another module may take the addresses of one that goes, even before its unloading is over. */
void begin_unloading(void)
{
    lock();
    unloads_running++;
    unlock();
}

void end_unloading(void)
{
    lock();
    notice_unloaded_modules();
    unloads_running -= unloads_running > 0;
    unlock();
}

/* In a forked child, whose trace must describe them anew. */
void forget_sites(void)
{
    if (site_count) memset(slots, 0, sizeof slots);
    site_count = module_count = unloads_running = 0;
}
