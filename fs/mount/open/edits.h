/* edits.h: what a writer has done to a file's bytes, kept so that it can be done again to a newer
 * version. That is what a disk gives when two writers change different parts of one file. */
#pragma once

#include "fs/mount/cache/value.h"

#include <glib.h>

struct edits {
    size_t kept;      /* The shortest length that the file was truncated to, or SIZE_MAX. */
    GByteArray *mask; /* A bit for each byte that was written. NULL if none, or if kept is 0. */
    size_t end;       /* The offset just past the last byte that was written. */
};

#define NO_EDITS ((struct edits){.kept = SIZE_MAX})

void edits_clear(struct edits *edits);

/* Whether the result owes nothing to the file's old bytes. */
static inline bool edits_replace(const struct edits *edits)
{
    return edits->kept == 0;
}

static inline bool edits_are_none(const struct edits *edits)
{
    return edits->kept == SIZE_MAX && !edits->mask;
}

void edits_note_write(struct edits *edits, size_t offset, size_t len);
void edits_note_truncation(struct edits *edits, size_t size);

/* Returns a new value: `base` with the edits that made `edited`. */
struct value *edits_redo(const struct edits *edits, const struct value *edited, struct bytes base);
