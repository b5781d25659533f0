#include "sets.h"
#include "../../common/hash.h"

/* A set is a treap: a search tree by key, and a heap by the hash of the serial number. */
static uint64_t priority(const struct region *region)
{
    uint64_t mixed = region->key.serial * PRIME1;
    return (mixed ^ mixed >> 32) * PRIME2;
}

static bool precedes(const struct key *one, const struct key *other)
{
    if (one->start != other->start) return one->start < other->start;
    if (one->owner != other->owner) return one->owner < other->owner;
    return one->thread != other->thread ? one->thread < other->thread : one->serial < other->serial;
}

void add_to_set(struct region **set, struct region *region)
{
    while (*set && priority(*set) > priority(region))
        set = precedes(&region->key, &(*set)->key) ? &(*set)->left : &(*set)->right;
    struct region *rest = *set, **left = &region->left, **right = &region->right;
    *set = region;
    while (rest) {
        if (precedes(&rest->key, &region->key)) {
            *left = rest;
            rest = *(left = &rest->right);
        } else {
            *right = rest;
            rest = *(right = &rest->left);
        }
    }
    *left = *right = NULL;
}

/* Does nothing if it is not there. */
void take_from_set(struct region **set, struct region *region)
{
    while (*set && *set != region) set = precedes(&region->key, &(*set)->key) ? &(*set)->left : &(*set)->right;
    if (!*set) return;
    struct region *left = region->left, *right = region->right;
    while (left && right) {
        if (priority(left) > priority(right)) {
            *set = left;
            left = *(set = &left->right);
        } else {
            *set = right;
            right = *(set = &right->left);
        }
    }
    *set = left ? left : right;
}

struct region *last_before(struct region *set, struct key key)
{
    struct region *found = NULL;
    while (set) {
        if (precedes(&set->key, &key)) set = (found = set)->right;
        else set = set->left;
    }
    return found;
}

struct region *last_starting_by(struct region *set, const void *address)
{
    return last_before(set, (struct key){(uintptr_t)address, UINTPTR_MAX, UINT32_MAX, UINT64_MAX});
}

void leave_list(struct region *region, enum list list)
{
    struct link *link = &region->links[list];
    if (!link->from) return;
    if ((*link->from = link->next)) link->next->links[list].from = link->from;
    *link = (struct link){0};
}

/* At the front, wherever it was before. */
void join_list(struct region **head, struct region *region, enum list list)
{
    leave_list(region, list);
    region->links[list] = (struct link){*head, head};
    if (*head) (*head)->links[list].from = &region->links[list].next;
    *head = region;
}
