/* names.c: makes and recognises the short form of a name that no file can have. */
#include "server/tree/zk/names.h"

#include <coord/node.h>

#include "lib/base.h"

#include <glib.h>

enum {
    HEAD_BYTES_MAX = 160,                /* Leaves room for what editors add, such as ".swp". */
    HEAD_BYTES_MIN = HEAD_BYTES_MAX - 2, /* The head ends with a whole character. */
    HASH_DIGITS = 32,
    MARK = '~',
};

bool zk_name_looks_shortened(struct bytes name)
{
    if (name.len <= 1 + HASH_DIGITS)
        return false;
    size_t head = name.len - 1 - HASH_DIGITS;
    if (head > HEAD_BYTES_MAX || (head < HEAD_BYTES_MIN && name.at[0] != '@') ||
        name.at[head] != MARK)
        return false;
    for (size_t i = head + 1; i < name.len; i++)
        if (!g_ascii_isxdigit(name.at[i]) || g_ascii_isupper(name.at[i]))
            return false;
    return true;
}

bool zk_name_needs_short_form(struct bytes name)
{
    bool is_reserved = name.len > 0 && name.at[0] == '@' && coord_name_check(name) != 0;
    return name.len > COORD_NAME_BYTES_MAX || is_reserved || zk_name_looks_shortened(name);
}

struct bytes zk_name_shorten(uint8_t storage[COORD_NAME_BYTES_MAX], struct bytes name)
{
    g_autofree char *hash = g_compute_checksum_for_data(G_CHECKSUM_SHA256, name.at, name.len);
    size_t head = MIN(name.len, (size_t)HEAD_BYTES_MAX);

    while (head > HEAD_BYTES_MIN && head < name.len && (name.at[head] & 0xc0) == 0x80)
        head--;
    memcpy(storage, name.at, head);
    storage[head] = MARK;
    memcpy(storage + head + 1, hash, HASH_DIGITS);
    return bytes_of(storage, head + 1 + HASH_DIGITS);
}
