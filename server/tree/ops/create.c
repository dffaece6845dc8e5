/* create.c: CREATE: a new node, or new data for the one that has the name. */
#include "server/tree/ops/heirs.h"
#include "server/tree/ops/ops.h"

#include <sys/stat.h>
#include <unistd.h>

static int check_request(const struct op_context *c)
{
    const struct coord_op *op = c->op;

    if (op->node_kind > COORD_SYMLINK || !life_is_valid(op->life, op->ttl_ms) ||
        (op->life == COORD_CONTAINER && op->node_kind != COORD_DIRECTORY))
        return -EINVAL;
    if (life_is_ephemeral(op->life) && op->node_kind == COORD_DIRECTORY)
        return -EPERM;
    if (op->data.len > COORD_DATA_BYTES_MAX)
        return -EFBIG;
    if (op->node_kind == COORD_SYMLINK && op->data.len > COORD_PATH_BYTES_MAX)
        return -ENAMETOOLONG;
    if (op->node_kind == COORD_SYMLINK && op->data.len == 0)
        return -ENOENT;
    if (op->flags & COORD_RESTORE &&
        (op->life != COORD_REGISTRATION || !client_may_restore(c->t, c->client, op->restores)))
        return -COORD_ECHANGED;
    return 0;
}

static int set_owner_and_mode(const struct op_context *c, const struct node_record *parent,
                              struct node_record *node)
{
    const struct coord_op *op = c->op;
    bool inherits = parent->mode & S_ISGID;

    node->uid = op->uid;
    node->gid = inherits && !(op->flags & COORD_SET_GID) ? parent->gid : op->gid;
    node->mode = node->kind == COORD_SYMLINK ? ACCESSPERMS : op->mode & ALLPERMS;
    if (inherits && node->kind == COORD_DIRECTORY)
        node->mode |= S_ISGID;
    if (op->flags & COORD_SET_ATIME)
        node->atime_ns = op->atime_ns;
    if (op->flags & COORD_SET_MTIME)
        node->mtime_ns = op->mtime_ns;
    if (!must_check(c) || c->caller->uid == 0)
        return 0;
    bool member = caller_is_in_group(c->caller, node->gid);
    if (!member && node->kind == COORD_FILE)
        node->mode &= ~(uint64_t)S_ISGID;
    bool may_have_group = member || (inherits && node->gid == parent->gid);
    return op->uid == c->caller->uid && may_have_group ? 0 : -EPERM;
}

static int add_node(struct op_context *c, const struct place *p)
{
    const struct coord_op *op = c->op;
    struct node_record node = edit_blank(c->t, &p->parent, p->name);
    bool is_heir = op->node_kind == COORD_FILE && op->life == COORD_PERSISTENT &&
                   !(op->flags & COORD_SEQUENTIAL) && heirs_are_expected(c, p);
    int err = check_may_add(c, p);

    if (err == 0)
        err = heirs_check_name(c, p, is_heir);
    if (err == 0)
        err = check_new_name_within(c->t, &p->parent, p->name,
                                    COORD_PATH_DEPTH_MAX + op_is_admitted(op));
    if (err != 0)
        return err;
    if (op->id >= c->t->counters.next_id || node_by_id(c->t, op->id))
        return -EINVAL;
    node.id = op->id;
    node.kind = op->node_kind;
    node.life =
        op->life == COORD_REGISTRATION && op->flags & COORD_SEQUENTIAL ? COORD_CLAIM : op->life;
    node.owner = life_is_ephemeral(op->life) ? c->session : 0;
    node.ttl_ms = op->life == COORD_TIMED ? op->ttl_ms : 0;
    node.data = op->data;
    if ((err = set_owner_and_mode(c, &p->parent, &node)) != 0)
        return err;
    if (is_heir)
        heirs_inherit(c, p, &node);
    edit_add(c->t, &node);
    c->subject = node.id;
    return 0;
}

/* A number whose name somebody has taken by hand is passed over, and never comes again. */
static int create_sequential(struct op_context *c)
{
    uint8_t storage[SEQUENTIAL_NAME_BYTES_MAX];
    struct place p;
    int err = path_find_parent(c, c->op->at, c->op->path, &p);

    if (err != 0)
        return err;
    if (c->op->flags & COORD_RESERVED)
        use_reservation(c, &p);
    struct bytes prefix = p.name;
    uint64_t sequence = p.parent.sequence;
    for (;; p.parent.sequence++) {
        p.name = sequential_name(storage, prefix, edit_next_sequence(c->t, &p.parent));
        if (!node_by_name(c->t, p.parent.id, p.name) &&
            !reservation_by_name(c->t, p.parent.id, p.name))
            break;
    }
    if (p.parent.sequence != sequence)
        journal_put_node(c->t, &p.parent, (struct bytes){0}, TELL_NOTHING);
    return add_node(c, &p);
}

static int open_existing(struct op_context *c, struct node_record *node)
{
    bool only_opens = c->op->flags & COORD_APPEND && c->op->data.len == 0;

    if (node->kind != COORD_FILE)
        return node->kind == COORD_DIRECTORY ? -EISDIR : -EEXIST;
    if (!caller_may(c->caller, node, only_opens ? R_OK : W_OK))
        return -EACCES;
    return write_data(c, node, only_opens ? 0 : c->op->flags & SET_TIMES);
}

/* Gives an existing registration to this session, with new data. */
static int take_over(struct op_context *c, struct place *p)
{
    int err = check_may_add(c, p);

    if (err != 0)
        return err;
    if (!caller_passes_sticky_bit(c->caller, p))
        return -EPERM;
    if (p->node.kind != c->op->node_kind)
        return -EEXIST;
    /* What an earlier owner wrote is not this one's to append to, or to see. */
    bool appends =
        c->op->flags & COORD_APPEND && p->node.owner == c->session && p->node.uid == c->op->uid;
    struct bytes tail = appends ? c->op->data : (struct bytes){0};
    if (tail.len > COORD_DATA_BYTES_MAX - p->node.data.len)
        return -EFBIG;
    if (!appends)
        p->node.data = c->op->data;
    p->node.owner = c->session;
    edit_mark_written(c->t, &p->node, false);
    if ((err = set_owner_and_mode(c, &p->parent, &p->node)) != 0)
        return err;
    journal_put_node(c->t, &p->node, tail, COORD_WRITTEN);
    return 0;
}

/* Whether a CREATE that has no reservation of its own may go past another. */
static int check_reservation(const struct op_context *c, const struct place *p, bool opens,
                             bool registers)
{
    const struct reservation_record *reserved = reservation_by_name(c->t, p->parent.id, p->name);

    if (!reserved)
        return 0;
    bool shares = registers &&
                  (reserved->kind == RESERVED_SHARED || reservation_kind_of(c) == RESERVED_SHARED);
    if ((!opens && !shares) || reserved->life == COORD_CLAIM)
        return -EEXIST;
    return p->taken || caller_passes_reservation(c->caller, reserved) ? 0 : -EACCES;
}

int op_create(struct op_context *c)
{
    const struct coord_op *op = c->op;
    struct place p;
    int err = check_request(c);

    if (err == 0 && op->flags & COORD_SEQUENTIAL)
        return create_sequential(c);
    if (err != 0 || (err = path_find_place(c, op->at, op->path, &p)) != 0)
        return err;

    const struct reservation_record *own =
        op->flags & COORD_RESERVED ? use_reservation(c, &p) : NULL;
    bool alone = op->flags & COORD_RESERVED && reservation_kind_of(c) == RESERVED_ALONE;
    bool exclusive = op->flags & COORD_RESTORE || (alone && !own);
    bool opens = !exclusive && (own || op->flags & COORD_OPEN_EXISTING) &&
                 op->life == COORD_PERSISTENT && op->node_kind == COORD_FILE;
    bool registers = !exclusive && op->life == COORD_REGISTRATION;

    if (!own && (err = check_reservation(c, &p, opens, registers)) != 0)
        return err;
    if (!p.taken)
        return add_node(c, &p);
    /* The user with an exclusive reservation believes the file to be theirs, and may have written a
     * secret for it. That must not land in another user's file. */
    if (own && alone && p.node.uid != own->uid)
        return -EEXIST;

    bool takes_over = registers && p.node.life == COORD_REGISTRATION;
    if (!opens && !takes_over)
        return -EEXIST;
    c->subject = p.node.id;
    if ((err = check_conditions(c, &p.node)) != 0)
        return err;
    return opens ? open_existing(c, &p.node) : take_over(c, &p);
}
