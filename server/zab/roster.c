/* roster.c: which member list is in force, and changing it.
 *   M1  A list is in force from the moment it is in the log, and no longer if it is truncated.
 *   M2  Successive lists differ by one voter at most, so their quorums overlap.
 *   M3  A leader changes the list only when the last one, and so its own epoch, has committed. */
#include "server/zab/internal.h"

#include <xxhash.h>

enum { ROLL_CALL_MS_MAX = 2000 };

static uint64_t hash_of_ids(const struct members *members)
{
    uint64_t sum = 0;

    for (uint32_t i = 0; i < members->count; i++) {
        uint32_t id = htobe32(members->at[i].id);

        sum += XXH3_64bits(&id, sizeof id);
    }
    return sum | 1;
}

void roster_update(struct zab *z)
{
    struct roster *r = &z->roster;
    bool is_new = r->applied.count == 0;

    r->latest = is_new ? r->seeds : r->applied;
    r->latest.cluster = r->applied.cluster;
    r->latest_zxid = z->applied;
    /* Until its removal commits, a server's log may be the only one that can win. */
    r->may_stand = members_has_voter(&r->applied, z->id);
    for (const struct batch *b = log_after(&z->log, z->applied); b;
         b = log_after(&z->log, b->header.last)) {
        is_new &= zxid_counter(b->header.last) == 0;
        if (b->header.kind != BATCH_MEMBERS)
            continue;
        INVARIANT(members_decode(batch_body(b), &r->latest) == 0);
        r->latest_zxid = b->header.last;
        r->may_stand |= members_has_voter(&r->latest, z->id);
        r->was_listed |= members_has_voter(&r->latest, z->id);
    }
    r->may_stand |= roster_is_voter(z, z->id); /* By the seeds, if the log has no list. */
    r->was_listed |= members_find(&r->applied, z->id) != NULL;
    /* A new member that is still catching up may have only the founders' old list in its log. */
    is_new = is_new && !r->joins_only && hash_of_ids(&r->latest) == hash_of_ids(&r->seeds);
    r->founding = is_new ? hash_of_ids(&r->seeds) : 0;
}

static const char *kind_name(const struct member *member)
{
    static const char *const names[] = {"a voter", "an observer", "a learner"};

    return names[member->kind];
}

/* Logs what differs, and returns whether anything does. */
static bool report_changes(const struct members *old, const struct members *new)
{
    bool changed = false;

    for (uint32_t i = 0; i < new->count; i++) {
        const struct member *is = &new->at[i], *was = members_find(old, is->id);

        if (was && was->kind == is->kind && strcmp(was->address, is->address) == 0)
            continue;
        if (old->count > 0)
            log_line("server %" PRIu32 " is now %s", is->id, kind_name(is));
        changed = true;
    }
    for (uint32_t i = 0; i < old->count; i++) {
        if (members_find(new, old->at[i].id))
            continue;
        log_line("server %" PRIu32 " is no longer a member", old->at[i].id);
        changed = true;
    }
    return changed;
}

void roster_apply(struct zab *z, const struct members *members)
{
    bool changed = report_changes(&z->roster.applied, members);

    z->roster.applied = *members;
    roster_update(z);
    if (changed)
        z->handlers.members_changed(z->handlers.context);
}

const struct members *zab_members(const struct zab *z)
{
    return z->roster.applied.count > 0 ? &z->roster.applied : &z->roster.seeds;
}

bool roster_is_voter(const struct zab *z, uint32_t id)
{
    return members_has_voter(&z->roster.latest, id);
}

bool roster_lists(const struct zab *z, uint32_t id)
{
    return members_find(&z->roster.latest, id) || members_find(&z->roster.applied, id);
}

bool roster_is_outdated(const struct zab *z, const struct zab_link *peer)
{
    return peer->speaks < z->machine.rules(z->machine.context);
}

uint32_t zab_rules_spoken_by_all(const struct zab *z, bool without_absent_observers)
{
    const struct members *members = &z->roster.latest;
    uint32_t rules = z->speaks;

    if (z->roster.latest_zxid > z->applied) /* A server that is being removed is still fed. */
        return COORD_RULES_FIRST;
    for (const struct member *m = members->at; m < members->at + members->count; m++) {
        const struct zab_link *peer = links_find(z, m->id);

        if (peer)
            rules = MIN(rules, peer->speaks);
        else if (m->id != z->id && !(without_absent_observers && m->kind == MEMBER_OBSERVER))
            return COORD_RULES_FIRST;
    }
    return rules;
}

static bool may_change(const struct zab *z)
{
    return zab_is_leader(z) && z->roster.latest_zxid <= z->applied;
}

void roster_advance(struct zab *z)
{
    FOR_EACH_PEER (z, peer) {
        const struct member *member = members_find(&z->roster.latest, peer->id);

        if (!member || member->kind != MEMBER_LEARNER || !feed_is_in_step(z, peer) ||
            !may_change(z))
            continue;
        struct members members = z->roster.latest;
        struct member voter = *member;

        voter.kind = MEMBER_VOTER;
        members_put(&members, &voter);
        leading_propose_members(z, &members);
    }
}

static int answer(int error, const char *reason, const char **why)
{
    *why = reason;
    return error;
}

static int check_may_change(const struct zab *z, const char **why)
{
    if (z->mode != MODE_LEADING)
        return answer(-EREMOTE, "this server is not the leader", why);
    if (!may_change(z))
        return answer(-EINPROGRESS, "a change has yet to commit", why);
    return 0;
}

static int propose(struct zab *z, const struct members *members, const char **why)
{
    leading_propose_members(z, members);
    return answer(-EINPROGRESS, "the change has yet to commit", why);
}

int zab_add_member(struct zab *z, const struct member *member, const char **why)
{
    struct members members = z->roster.latest;
    const struct member *old = members_find(&members, member->id);
    const struct zab_link *peer = links_find(z, member->id);
    bool observes = member->kind == MEMBER_OBSERVER;
    int error = check_may_change(z, why);

    if (error != 0)
        return error;
    if (member->id == 0 || member->address[0] == '\0')
        return answer(-EINVAL, "a member needs an id and an address", why);
    if (old && strcmp(old->address, member->address) != 0)
        return answer(-EEXIST, "a member with another address has that id", why);
    if (old && observes != (old->kind == MEMBER_OBSERVER))
        return answer(-EEXIST, "it is a member of the other kind: remove it first", why);
    if (old)
        return 0;
    if (peer && roster_is_outdated(z, peer))
        return answer(-EPROTO, "that server is older than the cluster's rules: upgrade it", why);
    for (uint32_t i = 0; i < members.count; i++) {
        if (members.at[i].address[0] == '\0')
            return answer(-EINVAL, "this server has no address: restart it with --cluster", why);
        if (strcmp(members.at[i].address, member->address) == 0)
            return answer(-EADDRINUSE, "another member has that address", why);
    }
    if (members.count == COORD_SERVERS_MAX)
        return answer(-ENOSPC, "the cluster has as many members as it can", why);

    struct member added = *member;
    added.kind = observes ? MEMBER_OBSERVER : MEMBER_LEARNER;
    members_put(&members, &added);
    return propose(z, &members, why);
}

/* Returns how many of these voters have answered since the removal was first asked for. One that
 * was heard a moment ago may be gone, and a list without a quorum cannot be taken back. */
static uint32_t call_roll(struct zab *z, const struct members *members)
{
    struct roll_call *call = &z->leader.roll_call;
    uint32_t present = members_has_voter(members, z->id);

    if (call->round == 0 || z->awake_ms - call->began_ms > ROLL_CALL_MS_MAX)
        *call = (struct roll_call){zab_begin_round(z), z->awake_ms};
    FOR_EACH_PEER (z, peer)
        present += members_has_voter(members, peer->id) && feed_is_in_step(z, peer) &&
                   peer->feed.acked.round >= call->round;
    return present;
}

int zab_remove_member(struct zab *z, uint32_t id, const char **why)
{
    struct roll_call *call = &z->leader.roll_call;
    struct members members = z->roster.latest;
    int error = check_may_change(z, why);

    if (error != 0 || !members_find(&members, id))
        return error;
    members_remove(&members, id);
    if (members_voter_count(&members) == 0)
        return answer(-EDEADLK, "it is the only voter", why);

    bool has_quorum = call_roll(z, &members) >= members_quorum(&members);
    if (!has_quorum && z->awake_ms - call->began_ms < z->tuning.silence_ms)
        return answer(-EINPROGRESS, "the remaining voters have yet to answer", why);
    call->round = 0;
    if (!has_quorum)
        return answer(-EDEADLK, "too few of the remaining voters are up to make a quorum", why);
    return propose(z, &members, why);
}
