/* members.c: looks up, changes and encodes a list of members. */
#include "server/zab/members.h"

#include "lib/base.h"

const struct member *members_find(const struct members *m, uint32_t id)
{
    for (uint32_t i = 0; i < m->count; i++)
        if (m->at[i].id == id)
            return &m->at[i];
    return NULL;
}

bool members_has_voter(const struct members *m, uint32_t id)
{
    const struct member *member = members_find(m, id);

    return member && member->kind == MEMBER_VOTER;
}

uint32_t members_voter_count(const struct members *m)
{
    uint32_t voters = 0;

    for (uint32_t i = 0; i < m->count; i++)
        voters += m->at[i].kind == MEMBER_VOTER;
    return voters;
}

uint32_t members_quorum(const struct members *m)
{
    return members_voter_count(m) / 2 + 1;
}

void members_put(struct members *m, const struct member *member)
{
    const struct member *old = members_find(m, member->id);

    INVARIANT(old || m->count < COORD_SERVERS_MAX);
    m->at[old ? (uint32_t)(old - m->at) : m->count++] = *member;
}

void members_remove(struct members *m, uint32_t id)
{
    uint32_t kept = 0;

    for (uint32_t i = 0; i < m->count; i++)
        if (m->at[i].id != id)
            m->at[kept++] = m->at[i];
    m->count = kept;
}

void members_encode(struct buffer *out, const struct members *m)
{
    buffer_u64(out, m->cluster);
    for (uint32_t i = 0; i < m->count; i++) {
        buffer_u32(out, m->at[i].id);
        buffer_u8(out, m->at[i].kind);
        buffer_sized(out, bytes_of_text(m->at[i].address));
    }
}

int members_decode(struct bytes input, struct members *m)
{
    struct reader r = reader_of(input);

    m->cluster = reader_u64(&r);
    m->count = 0;
    while (reader_has_more(&r) && m->count < COORD_SERVERS_MAX) {
        struct member member = {.id = reader_u32(&r)};

        member.kind = reader_u8(&r);
        uint32_t address_len = reader_u32(&r);
        if (member.id == 0 || members_find(m, member.id) || member.kind > MEMBER_LEARNER ||
            address_len > MEMBER_ADDRESS_BYTES_MAX)
            return -EBADMSG;
        reader_copy(&r, member.address, address_len);
        members_put(m, &member);
    }
    return reader_finish(&r);
}
