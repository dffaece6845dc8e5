/* extras.h: the fields that a format has gained since its first version.
 * Extras are sent as tagged values and an end mark, and those that are zero or empty are left out.
 * A format whose extras are all left out has the bytes of WIRE_VERSION_FIRST. */
#pragma once

#include <coord/bytes.h>

#include <stddef.h>

enum extra_type { EXTRA_BOOL, EXTRA_U8, EXTRA_U32, EXTRA_U64, EXTRA_BYTES };

/* One field of a struct. A list of these ends with a tag of 0. Tags are sent: never reuse one. */
struct extra {
    uint32_t tag;
    enum extra_type type;
    size_t offset;
};

/* clang-format off */
#define EXTRA(tag, type, field)                    \
    {tag,                                          \
     _Generic(((type *)0)->field,                  \
              bool: EXTRA_BOOL,                    \
              uint8_t: EXTRA_U8,                   \
              uint32_t: EXTRA_U32,                 \
              uint64_t: EXTRA_U64,                 \
              int64_t: EXTRA_U64,                  \
              struct bytes: EXTRA_BYTES),          \
     offsetof(type, field)}
/* clang-format on */

/* Whether the object has an extra to send to a reader of this version. `list` may be NULL. */
bool extras_are_due(const struct extra *list, const void *object, uint32_t version);
void extras_put(struct buffer *out, const struct extra *list, const void *object);

/* Sets the fields that were sent, and leaves the rest alone. Returns false if it passed over a tag
 * that is not listed, which a client may ignore and a server must refuse. */
bool extras_take(struct reader *r, const struct extra *list, void *object);
