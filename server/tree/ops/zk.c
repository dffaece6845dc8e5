/* zk.c: the operations of ZooKeeper's clients. They make the same edits as the others, after
 * ZooKeeper's checks in ZooKeeper's order, which decides the error when there are two. */
#include <coord/permissions.h>

#include "server/tree/ops/ops.h"
#include "server/tree/zk/view.h"

static int find(const struct op_context *c, struct bytes path, uint32_t perm,
                struct node_record *node)
{
    return zk_view_find(c->t, path, c->caller->identities, perm, node);
}

static int find_subject(struct op_context *c, uint32_t perm, struct node_record *node)
{
    int err = find(c, c->op->path, perm, node);

    if (err != 0)
        return err;
    c->subject = node->id;
    bool is_other_version = c->op->kind == COORD_OP_SET_ACL
                                ? node->acl_version != c->op->acl_version
                                : node->version != c->op->version;
    return c->op->flags & COORD_IF_VERSION && is_other_version ? -COORD_ECHANGED : 0;
}

static int take_data(const struct coord_op *op, struct node_record *node)
{
    node->data = op->data;
    if (op->flags & ZK_OP_NULL_DATA && op->data.len == 0)
        node->flags |= NODE_NULL_DATA;
    return op->data.len > COORD_DATA_BYTES_MAX ? -EFBIG : 0;
}

static int add_named_child(struct tree *t, struct node_record *parent, struct node_record *child)
{
    int err = check_new_name(t, parent, child->name);

    if (err != 0)
        return err;
    if (node_by_name(t, parent->id, child->name) || reservation_by_name(t, parent->id, child->name))
        return -EEXIST;
    if (parent->kind != COORD_DIRECTORY) {
        if (parent->owner || parent->acl.len == 0)
            return -ENOTDIR;
        edit_put_zk(t, parent, true, COORD_ATTRIBUTED);
    }
    child->parent = parent->id;
    edit_shape_zk(t, child, false);
    edit_add(t, child);
    return 0;
}

int zk_add_child(struct tree *t, struct node_record *parent, struct node_record *child)
{
    uint8_t short_form[COORD_NAME_BYTES_MAX];
    struct bytes name = child->name;

    if (tree_rules(t) >= 2 && zk_name_needs_short_form(name)) {
        if (coord_name_check_zk(name) != 0)
            return -EINVAL;
        if (node_by_name(t, parent->id, name) && zk_child(t, parent->id, name))
            return -EEXIST;
        child->long_name = name;
        child->name = zk_name_shorten(short_form, name);
    }
    int err = add_named_child(t, parent, child);
    child->name = name;
    return err;
}

static int create(struct op_context *c, struct buffer *numbered)
{
    const struct coord_op *op = c->op;
    struct node_record parent;
    struct bytes path = op->path;
    struct bytes name = path_pop(&path);
    int err = find(c, path, ACL_CREATE, &parent);

    if (err != 0)
        return err;
    if (op->flags & COORD_SEQUENTIAL) {
        uint8_t storage[SEQUENTIAL_NAME_BYTES_MAX];
        struct bytes digits =
            sequential_name(storage, (struct bytes){0}, edit_next_sequence(c->t, &parent));

        buffer_put(numbered, name.at, name.len);
        buffer_put(numbered, digits.at, digits.len);
        name = buffer_bytes(numbered);
    } else if (op->path.len == 0 || bytes_equal(op->path, bytes_of_text(ZK_SYSTEM_NAME))) {
        return -EEXIST;
    }
    if ((op->path.len > 0 && op->path.at[0] == '/') || op->acl.len == 0 ||
        op->life == COORD_REGISTRATION || !life_is_valid(op->life, op->ttl_ms))
        return -EINVAL;
    if (op->path.len >
        (tree_rules(c->t) >= 2 ? ZK_PATH_BYTES_MAX : COORD_PATH_BYTES_MAX - COORD_SEQUENCE_DIGITS))
        return -ENAMETOOLONG;

    struct node_record node = edit_blank(c->t, &parent, name);
    node.life = op->life;
    node.owner = op->life == COORD_CLAIM ? c->session : 0;
    node.ttl_ms = op->life == COORD_TIMED ? op->ttl_ms : 0;
    node.acl = op->acl;
    if ((err = take_data(op, &node)) == 0)
        err = zk_add_child(c->t, &parent, &node);
    c->subject = node.id;
    return err;
}

static int create_node(struct op_context *c)
{
    struct buffer numbered = {0};
    int err = create(c, &numbered);

    buffer_free(&numbered);
    return err;
}

static int set(struct op_context *c)
{
    struct node_record node;
    int err = find_subject(c, ACL_WRITE, &node);

    if (err != 0)
        return err;
    edit_mark_written(c->t, &node, false);
    if ((err = take_data(c->op, &node)) != 0)
        return err;
    if (node.acl.len > 0) {
        edit_put_zk(c->t, &node, false, COORD_WRITTEN);
    } else {
        if (node.kind == COORD_FILE)
            node.mode = coord_mode_after_write((uint32_t)node.mode, COORD_UID_OTHER, false);
        journal_put_node(c->t, &node, (struct bytes){0}, COORD_WRITTEN);
    }
    c->subject = node.id;
    return 0;
}

static int set_acl(struct op_context *c)
{
    struct node_record node;
    int err = find_subject(c, ACL_ADMIN, &node);

    if (err != 0)
        return err;
    if (c->op->acl.len == 0)
        return -EINVAL;
    node.acl = c->op->acl;
    node.acl_version = (uint32_t)(node.acl_version + 1);
    edit_mark_attributed(c->t, &node);
    edit_put_zk(c->t, &node, false, COORD_ATTRIBUTED);
    c->subject = node.id;
    return 0;
}

/* Whether "other" may remove a node that has no ACL. Its parent's ACL grants nothing here, since
 * mounts do not show that ACL. */
static bool other_may_remove(const struct node_record *parent, const struct node_record *node)
{
    bool has_data = node->kind == COORD_DIRECTORY && node->data.len > 0;

    return zk_view_perms_of_mode(parent) & ACL_DELETE &&
           coord_sticky_permits((uint32_t)parent->mode, 0, 0, COORD_UID_OTHER) &&
           (!has_data || zk_view_perms_of_mode(node) & ACL_WRITE);
}

static int delete_node(struct op_context *c)
{
    struct node_record parent;
    struct node_record node;
    struct bytes path = c->op->path;

    path_pop(&path);
    int err = find(c, path, ACL_DELETE, &parent);
    if (err != 0 || (err = find(c, c->op->path, 0, &node)) != 0)
        return err;
    if (node.acl.len == 0 && !other_may_remove(&parent, &node))
        return -EACCES;
    err = check_conditions(c, &node);
    return err != 0 ? err : remove_if_empty(c->t, &node);
}

void zk_report(const struct op_context *c, const struct node_record *node,
               struct coord_op_result *result)
{
    struct bytes path = c->op->path;
    size_t given = path_pop(&path).len;
    struct bytes name = zk_name_of(node);

    result->stat.mtime_ns = node->written_ns;
    result->acl_version = node->acl_version;
    if (c->op->kind == COORD_OP_CREATE)
        result->name =
            name.len > COORD_NAME_BYTES_MAX ? bytes_of(name.at + given, name.len - given) : name;
}

int op_zk(struct op_context *c)
{
    enum { ERRNO_END = 256 };
    struct node_record node;

    if (c->op->flags & ~(uint32_t)ZK_OP_FLAGS)
        return -EINVAL;
    if (c->op->flags & ZK_OP_REFUSED)
        return c->op->refusal_errno > 0 && c->op->refusal_errno < ERRNO_END
                   ? -(int)c->op->refusal_errno
                   : -EINVAL;
    if (c->op->acl.len > ACL_BYTES_MAX)
        return -E2BIG;
    switch (c->op->kind) {
    case COORD_OP_CHECK:
        return find_subject(c, ACL_READ, &node);
    case COORD_OP_CREATE:
        return create_node(c);
    case COORD_OP_SET:
        return set(c);
    case COORD_OP_SET_ACL:
        return set_acl(c);
    case COORD_OP_REMOVE:
        return delete_node(c);
    default:
        return -EINVAL;
    }
}
