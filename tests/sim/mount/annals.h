/* annals.h: every name and every content that the true tree has had, and when. Questions are
 * about the time from the zxid `since` until now. */
#pragma once

#include "server/tree/tree.h"
#include "tests/sim/mount/cells.h"

/* A name in the root, or in a directory that the root has a name for. */
struct path {
    const char *dir; /* NULL for the root. */
    const char *name;
};

/* Where a path has led: a name in the directory with that node id. */
struct spot {
    uint64_t dir;
    char name[NAME_BYTES];
};

struct annals {
    GArray *names, *contents;
};

void annals_init(struct annals *a);
void annals_destroy(struct annals *a);
void annals_add(struct annals *a, const struct tree_change *change);

bool spots_equal(const struct spot *a, const struct spot *b);

/* Whether a walk could have led there. As on a disk, each of its lookups has a moment of its own.
 */
bool annals_led_to(const struct annals *a, uint64_t since, struct path path, bool follows,
                   const struct spot *spot);
/* In these three a spot of NULL, or a node of 0, stands for any. */
bool annals_had(const struct annals *a, uint64_t since, const struct spot *spot, uint64_t node);
bool annals_gave(const struct annals *a, uint64_t since, const struct spot *spot, uint64_t node);
bool annals_took(const struct annals *a, uint64_t since, const struct spot *spot, uint64_t node);

/* The zxid that created the node, or UINT64_MAX. */
uint64_t annals_birth(const struct annals *a, uint64_t node);

/* Whether the file had exactly this content. */
bool annals_held(const struct annals *a, uint64_t since, uint64_t node, const struct cells *cells);
bool annals_had_size(const struct annals *a, uint64_t since, uint64_t node, size_t size);
/* A file's last content, which is empty if it never had one. Valid until the next change. */
const struct cells *annals_content(const struct annals *a, uint64_t node);
