/* member_text.c: parses members as --cluster and `coordd member add` give them. */
#include "server/admin/member_text.h"

#include "lib/address.h"
#include "lib/text.h"

#include <glib.h>

bool member_parse(const char *text, struct member *member, char **error)
{
    g_auto(GStrv) parts = g_strsplit(text, "=", 2);
    struct address address;
    uint64_t id;

    if (g_strv_length(parts) != 2 || !text_to_number(text_trim(parts[0]), 1, UINT32_MAX, &id))
        return text_fail(error, "'%s' is not ID=HOST:PORT with an ID of 1 or more", text);
    if (!address_parse(parts[1], &address, error))
        return false;
    if (address_is_socket(&address) || address.port == UINT16_MAX)
        return text_fail(error, "'%s' needs a HOST:PORT whose PORT+1 is free for other servers",
                         text);
    *member = (struct member){.id = (uint32_t)id, .kind = MEMBER_VOTER};
    g_strlcpy(member->address, address.text, sizeof member->address);
    return true;
}

static bool share_a_port(const struct member *a, const struct member *b)
{
    const char *port_a = strrchr(a->address, ':') + 1, *port_b = strrchr(b->address, ':') + 1;

    return strncmp(a->address, b->address, (size_t)(port_a - a->address)) == 0 &&
           labs(strtol(port_a, NULL, 0) - strtol(port_b, NULL, 0)) <= 1;
}

static bool add_member(struct members *members, const struct member *member, char **error)
{
    if (members_find(members, member->id))
        return text_fail(error, "the cluster has two servers with id %u", member->id);
    if (members->count == COORD_SERVERS_MAX)
        return text_fail(error, "a cluster has at most %d servers", COORD_SERVERS_MAX);
    for (const struct member *m = members->at; m < members->at + members->count; m++) {
        if (share_a_port(m, member))
            return text_fail(error, "%s and %s overlap: each server uses PORT and PORT+1",
                             m->address, member->address);
    }
    members_put(members, member);
    return true;
}

bool member_list_parse(const char *text, struct members *members, char **error)
{
    g_auto(GStrv) items = g_strsplit(text, ",", 0);
    struct member member = {0};

    *members = (struct members){0};
    for (char **item = items; *item; item++) {
        if (*text_trim(*item) != '\0' && (!member_parse(text_trim(*item), &member, error) ||
                                          !add_member(members, &member, error)))
            return false;
    }
    return members->count > 0 || text_fail(error, "the cluster names no server");
}
