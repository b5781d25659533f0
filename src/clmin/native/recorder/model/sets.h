/* Sets and lists of regions, whose cost does not grow with the number that are live. */
#pragma once
#include "../store/ledger.h"

/* The order of a set of regions. Only maps have an owner and a thread here. */
struct key {
    uintptr_t start, owner;
    uint32_t thread;
    uint64_t serial;
};

/* A region is in one list of its peers at most: fine-grained SVM, transfers, or an object's writable maps. */
enum list { PEERS, BUSY, LIST_COUNT };

/* Memory with a name: an SVM allocation, a mapped range, or a host block that the driver still uses. */
struct region {
    struct name name;
    struct name own_name; /* the same, except that a map of SVM has one that is never written */
    struct name subject;  /* whose contents the host's writes here are */
    size_t name_offset; /* a mapped part of an SVM allocation goes by the allocation's name */
    char *start;
    size_t size;
    char *shadow;     /* the bytes that a replay will have here; NULL until they are first stored */
    bool watched;     /* the host may write here with no call to say so */
    bool busy;        /* a command may be writing here, so differences are not the host's */
    bool writable;    /* mapped for writing */
    bool freed;       /* SVM, kept so that stale pointers still have a name; or a host block that is gone */
    bool is_drivers;  /* a map of memory that the driver allocated */
    bool is_transfer; /* the target of a read that has not been waited for */
    bool is_formal;   /* a map of fine-grained SVM, which the host may use with or without it */
    bool has_pointers, is_pointed_to; /* by an address that was stored in memory or in an argument */
    int holders;
    const void *owner, *event; /* the mapped object, or the transfer's queue; the transfer's event */
    size_t owner_offset;
    uint64_t syncs; /* a non-blocking map is usable only once the count of waits has passed this */
    struct key key;
    struct region *left, *right, *next_free;
    struct link {
        struct region *next, **from;
    } links[LIST_COUNT];
};

void add_to_set(struct region **set, struct region *region);
void take_from_set(struct region **set, struct region *region);
struct region *last_before(struct region *set, struct key key);
struct region *last_starting_by(struct region *set, const void *address);
void join_list(struct region **head, struct region *region, enum list list);
void leave_list(struct region *region, enum list list);
