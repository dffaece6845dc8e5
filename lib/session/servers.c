/* servers.c: the list of servers that a session dials: those given to it, and the members that the
 * cluster names. */
#include "lib/session/servers.h"

#include "lib/base.h"

#include <stdio.h>
#include <stdlib.h>

static struct session_server *find_or_add(struct session_servers *list, struct bytes address)
{
    for (size_t i = 0; i < list->count; i++)
        if (bytes_equal(bytes_of_text(list->at[i].address), address))
            return &list->at[i];
    INVARIANT(list->count < COUNT(list->at));
    list->at[list->count] = (struct session_server){
        .address = allocated(strndup((const char *)address.at, address.len))};
    return &list->at[list->count++];
}

void session_servers_init(struct session_servers *list, const char *const *addresses, size_t count,
                          uint64_t random)
{
    INVARIANT(count > 0 && count <= COORD_SERVERS_MAX);
    *list = (struct session_servers){0};
    for (size_t i = 0; i < count; i++)
        find_or_add(list, bytes_of_text(addresses[i]));
    list->turn = random % list->count;
}

void session_servers_free(struct session_servers *list)
{
    while (list->count > 0)
        free(list->at[--list->count].address);
}

static void withdraw_absent(struct session_servers *list, const struct bytes *named, size_t count)
{
    size_t kept = 0, turn = 0;

    for (size_t i = 0; i < list->count; i++) {
        bool stays = !list->at[i].member;

        for (size_t n = 0; n < count; n++)
            stays |= bytes_equal(bytes_of_text(list->at[i].address), named[n]);
        if (i == list->turn)
            turn = kept;
        if (stays)
            list->at[kept++] = list->at[i];
        else
            free(list->at[i].address);
    }
    list->count = kept;
    list->turn = turn;
}

int session_servers_learn(struct session_servers *list, struct bytes members)
{
    struct bytes named[COORD_SERVERS_MAX];
    struct reader r = reader_of(members);
    size_t count = 0;

    while (reader_has_more(&r) && count < COUNT(named)) {
        struct wire_member member;

        wire_member_take(&r, &member);
        if (member.address.len > 0 && !memchr(member.address.at, '\0', member.address.len))
            named[count++] = member.address;
    }
    if (reader_finish(&r) != 0 || count == 0)
        return reader_finish(&r);
    withdraw_absent(list, named, count);
    for (size_t n = 0; n < count; n++)
        find_or_add(list, named[n])->member = true;
    return 0;
}

void session_servers_save(const struct session_servers *list, struct coord_identity *identity)
{
    for (const struct session_server *s = list->at; s < list->at + list->count; s++)
        if (s->member)
            snprintf(identity->servers[identity->server_count++], sizeof *identity->servers, "%s",
                     s->address);
}

void session_servers_restore(struct session_servers *list, const struct coord_identity *identity)
{
    for (size_t i = 0; i < MIN(identity->server_count, COUNT(identity->servers)); i++) {
        const char *address = identity->servers[i];

        find_or_add(list, bytes_of(address, strnlen(address, COORD_ADDRESS_BYTES_MAX)))->member =
            true;
    }
}

const char *session_servers_next(struct session_servers *list, uint64_t random)
{
    size_t skipped = list->count > 1 ? random % (list->count - 1) : 0;

    list->turn = (list->turn + 1 + skipped) % list->count;
    return list->at[list->turn].address;
}
