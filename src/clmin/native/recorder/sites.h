/* Where in the application each call is made. docs/where.md has the method and its limits. */
#ifndef CLMIN_SITES_H
#define CLMIN_SITES_H
#include "recorder.h"

/* A function that waits for a call to return: where it goes on, and its stack pointer. */
struct frame {
    uintptr_t return_address, stack;
};
extern __thread struct frame calling_frame __attribute__((tls_model("initial-exec")));

/* For each function that the application calls. */
#define NOTE_CALLER() (calling_frame = (struct frame){(uintptr_t)CALLER(), (uintptr_t)__builtin_dwarf_cfa()})

struct loaded_module {
    uintptr_t bias; /* added to the addresses in its file */
    const char *name;
    const void *headers;
    size_t header_count;
    const void *build_id;
    size_t build_id_size;
};

/* What the machine code says about a call. Whatever it does not say is 0. */
struct call_facts {
    uintptr_t callee;      /* the address in the instruction */
    uintptr_t destination; /* the same, or where the dynamic linker has made that lead */
    uintptr_t function;    /* the start of the calling function */
    size_t frame_size;     /* of that function, with its return address */
};

struct script_line {
    const char *file, *function;
    int number;
};

/* sites.c */
unsigned find_site(void);
void put_site(unsigned site);
void begin_unloading(void);
void end_unloading(void);
void forget_sites(void);

/* frames.c and python.c: without the lock, as they take the dynamic linker's or the interpreter's */
bool find_module(uintptr_t code, struct loaded_module *module);
struct call_facts examine_call(const struct loaded_module *module, struct frame frame);
void forget_unwinder(void);
bool is_python_binding(const struct loaded_module *module);
bool find_script_line(struct script_line *found);
#endif
