/* node.c: which names a node may have. */
#include <coord/node.h>

#include "lib/base.h"

static bool is_reserved(struct bytes name)
{
    static const char *const reserved[] = {COORD_NAME_DATA, COORD_NAME_STATUS, COORD_NAME_EPHEMERAL,
                                           COORD_NAME_HELD, COORD_NAME_SEQUENTIAL};

    for (size_t i = 0; name.at[0] == '@' && i < COUNT(reserved); i++)
        if (bytes_equal(name, bytes_of_text(reserved[i])))
            return true;
    return false;
}

int coord_name_check(struct bytes name)
{
    if (name.len > COORD_NAME_BYTES_MAX)
        return -ENAMETOOLONG;
    if (name.len == 0 || memchr(name.at, '/', name.len) || memchr(name.at, '\0', name.len))
        return -EINVAL;
    bool dots = name.len <= 2 && name.at[0] == '.' && name.at[name.len - 1] == '.';
    return dots || is_reserved(name) ? -EINVAL : 0;
}

/* Gives 0 for bad UTF-8, and for a character past U+FFFF, which Java stores as surrogates. */
static uint32_t take_character(struct reader *r)
{
    uint32_t c = reader_u8(r);
    if (c < 0x80)
        return c;
    if (c < 0xc2 || c > 0xef)
        return 0;
    bool three_bytes = c >= 0xe0;
    c &= three_bytes ? 0x0f : 0x1f;
    for (int left = three_bytes ? 2 : 1; left > 0; left--) {
        uint32_t next = reader_u8(r);
        if ((next & 0xc0) != 0x80)
            return 0;
        c = c << 6 | (next & 0x3f);
    }
    return three_bytes && c < 0x800 ? 0 : c;
}

int coord_name_check_zk(struct bytes name)
{
    for (struct reader r = reader_of(name); reader_has_more(&r);) {
        uint32_t c = take_character(&r);
        if (c < 0x20 || (c >= 0x7f && c <= 0x9f) || (c >= 0xd800 && c <= 0xf8ff) || c >= 0xfff0)
            return -EINVAL;
    }
    return 0;
}
