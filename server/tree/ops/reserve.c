/* reserve.c: RESERVE and UNRESERVE. A reservation lets open() report what would otherwise fail at
 * close(), where no shell would notice. Each is a row of its own, however many a session has of one
 * name. */
#include "server/tree/ops/heirs.h"
#include "server/tree/ops/ops.h"
#include "server/tree/quotas.h"

enum reservation_kind reservation_kind_of(const struct op_context *c)
{
    if (tree_rules(c->t) < 2)
        return RESERVED_ALONE;
    if (c->op->flags & COORD_SEQUENTIAL)
        return RESERVED_SEQUENTIAL;
    return c->op->flags & COORD_OPEN_EXISTING ? RESERVED_SHARED : RESERVED_ALONE;
}

static struct reservation_record reservation_of(const struct op_context *c, const struct place *p,
                                                enum reservation_kind kind)
{
    return (struct reservation_record){.parent = p->parent.id,
                                       .session = c->session,
                                       .uid = c->caller->uid,
                                       .life = c->op->life,
                                       .name = kind == RESERVED_SEQUENTIAL ? (struct bytes){0}
                                                                           : p->name,
                                       .kind = kind};
}

static const struct reservation_record *use_one(struct op_context *c, const struct place *p,
                                                enum reservation_kind kind)
{
    struct reservation_record like = reservation_of(c, p, kind);
    const struct reservation_record *own = reservation_like(c->t, &like);

    if (own)
        journal_remove(c->t, RECORD_RESERVATION, own->serial);
    return own;
}

const struct reservation_record *use_reservation(struct op_context *c, const struct place *p)
{
    return use_one(c, p, reservation_kind_of(c));
}

static int find_place(const struct op_context *c, struct place *p)
{
    return reservation_kind_of(c) == RESERVED_SEQUENTIAL
               ? path_find_parent(c, c->op->at, c->op->path, p)
               : path_find_place(c, c->op->at, c->op->path, p);
}

static int check_may_share(const struct op_context *c, const struct place *p)
{
    const struct reservation_record *first = reservation_by_name(c->t, p->parent.id, p->name);
    bool registers = c->op->life == COORD_REGISTRATION;

    if (!registers && c->op->life != COORD_PERSISTENT)
        return -EINVAL;
    if (first && first->life == COORD_CLAIM)
        return -EEXIST;
    if (p->taken &&
        !(registers && p->node.life == COORD_REGISTRATION && p->node.kind == COORD_FILE))
        return -EEXIST;
    if (p->taken && !caller_passes_sticky_bit(c->caller, p))
        return -EPERM;
    return first && !caller_passes_reservation(c->caller, first) ? -EACCES : 0;
}

int op_reserve(struct op_context *c)
{
    uint8_t storage[SEQUENTIAL_NAME_BYTES_MAX];
    enum reservation_kind kind = reservation_kind_of(c);
    struct tree *t = c->t;
    struct place p;
    int err = find_place(c, &p);

    if (err != 0)
        return err;
    if (c->op->life > COORD_CONTAINER)
        return -EINVAL;
    if (kind == RESERVED_SEQUENTIAL) /* For the checks. */
        p.name = sequential_name(storage, p.name, edit_next_sequence(t, &p.parent));
    else if (kind == RESERVED_SHARED)
        err = check_may_share(c, &p);
    else if (p.taken || reservation_by_name(t, p.parent.id, p.name))
        err = -EEXIST;
    if (err != 0 || (err = check_may_add(c, &p)) != 0 ||
        (err = check_new_name(t, &p.parent, p.name)) != 0 ||
        (err = heirs_check_name(c, &p, heirs_are_expected(c, &p))) != 0)
        return err;
    if (t->row_count[RECORD_RESERVATION] >= TREE_RESERVATIONS_MAX ||
        (!p.taken && t->used_bytes + TREE_ROW_BYTES + p.name.len > t->quota_bytes))
        return -ENOSPC;
    struct tree_quota quota = tree_tightest_quota(t, p.parent.id);
    if (!p.taken && quota.quota_bytes != 0 &&
        quota.used_bytes + TREE_ROW_BYTES + p.name.len > quota.quota_bytes)
        return -EDQUOT;
    c->result.quota_directory = quota.directory;

    struct record row = {.table = RECORD_RESERVATION, .reservation = reservation_of(c, &p, kind)};
    row.key = t->counters.next_serial++;
    journal_put(t, &row);
    return 0;
}

int op_unreserve(struct op_context *c)
{
    struct place p;
    int err = find_place(c, &p);

    if (err == 0 && !use_reservation(c, &p) && reservation_kind_of(c) == RESERVED_ALONE)
        use_one(c, &p, RESERVED_SHARED);
    return err;
}
