/* The operations that take a name: CREATE, RESERVE and UNRESERVE. */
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
    int err = check_may_add(c, p);

    if (err == 0)
        err = check_new_name(c->t, &p->parent, p->name);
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

int op_create(struct op_context *c)
{
    const struct coord_op *op = c->op;
    struct place p;
    int err = check_request(c);

    if (err == 0 && op->flags & COORD_SEQUENTIAL)
        return create_sequential(c);
    if (err != 0 || (err = path_find_place(c, op->at, op->path, &p)) != 0)
        return err;

    const struct reservation_record *reserved = reservation_by_name(c->t, p.parent.id, p.name);
    bool own = reserved && op->flags & COORD_RESERVED && reserved->session == c->session;
    bool exclusive = op->flags & COORD_RESTORE || (op->flags & COORD_RESERVED && !own);
    bool opens = !exclusive && (own || op->flags & COORD_OPEN_EXISTING) &&
                 op->life == COORD_PERSISTENT && op->node_kind == COORD_FILE;

    if (own)
        journal_remove(c->t, RECORD_RESERVATION, reserved->serial);
    else if (reserved && (!opens || reserved->life == COORD_CLAIM))
        return -EEXIST;
    if (!p.taken)
        return reserved && !own && !caller_passes_reservation(c->caller, reserved)
                   ? -EACCES
                   : add_node(c, &p);
    /* Who reserved the name believes the file to be its own, and may have put a secret in it. */
    if (own && p.node.uid != reserved->uid)
        return -EEXIST;

    bool takes_over =
        !exclusive && op->life == COORD_REGISTRATION && p.node.life == COORD_REGISTRATION;
    if (!opens && !takes_over)
        return -EEXIST;
    c->subject = p.node.id;
    if ((err = check_conditions(c, &p.node)) != 0)
        return err;
    return opens ? open_existing(c, &p.node) : take_over(c, &p);
}

int op_reserve(struct op_context *c)
{
    struct tree *t = c->t;
    struct place p;
    int err = path_find_place(c, c->op->at, c->op->path, &p);

    if (err != 0)
        return err;
    if (c->op->life > COORD_CONTAINER)
        return -EINVAL;
    if (p.taken || reservation_by_name(t, p.parent.id, p.name))
        return -EEXIST;
    if ((err = check_may_add(c, &p)) != 0 || (err = check_new_name(t, &p.parent, p.name)) != 0)
        return err;
    /* The file's close could not report a full tree to a shell, so its open does. */
    if (t->row_count[RECORD_RESERVATION] >= TREE_RESERVATIONS_MAX ||
        t->used_bytes + TREE_ROW_BYTES + p.name.len > t->quota_bytes)
        return -ENOSPC;
    struct reservation_record reservation = {.serial = t->counters.next_serial++,
                                             .parent = p.parent.id,
                                             .session = c->session,
                                             .uid = c->caller->uid,
                                             .life = c->op->life,
                                             .name = p.name};
    journal_put(t, &(struct record){.table = RECORD_RESERVATION, .reservation = reservation});
    return 0;
}

int op_unreserve(struct op_context *c)
{
    struct place p;
    int err = path_find_place(c, c->op->at, c->op->path, &p);

    if (err != 0)
        return err;
    const struct reservation_record *reserved = reservation_by_name(c->t, p.parent.id, p.name);
    if (reserved && reserved->session == c->session)
        journal_remove(c->t, RECORD_RESERVATION, reserved->serial);
    return 0;
}
