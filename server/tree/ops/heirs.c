/* heirs.c: lets a file that replaces a ZooKeeper client's node inherit that node's ACL and
 * versions. */
#include "server/tree/ops/heirs.h"

#include "lib/codec/varint.h"
#include "server/tree/zk/view.h"

enum { VACANCIES_MAX = 16, VACANCIES_BYTES_MAX = 256 << 10, ANY_PROCESS = 0 };

/* A name that a session has taken from a ZooKeeper client's file. The session's `vacancies` are
 * these, encoded end to end, newest first. */
struct vacancy {
    uint64_t pid;           /* The process whose new file would be the heir, or ANY_PROCESS. */
    struct record forebear; /* The node that had the name, without its data. */
};

static void put_vacancy(struct buffer *out, const struct vacancy *v)
{
    buffer_varint(out, v->pid);
    record_encode(out, &v->forebear);
}

static bool take_vacancy(struct reader *r, struct vacancy *v)
{
    if (!reader_has_more(r))
        return false;
    v->pid = reader_varint(r);
    return record_decode(r, &v->forebear) && v->forebear.table == RECORD_NODE &&
           znode_fits(&v->forebear.node);
}

static bool is_at(const struct vacancy *v, uint64_t parent, struct bytes name)
{
    return v->forebear.node.parent == parent && bytes_equal(v->forebear.node.name, name);
}

/* Puts `newest`, unless it is NULL, in place of what the session remembers of that name. A process
 * needs only its last removal, so that rm -r does not push the others' out. */
static void replace_vacancy(const struct op_context *c, uint64_t parent, struct bytes name,
                            const struct vacancy *newest)
{
    struct record row = {.table = RECORD_SESSION, .session = *tree_session(c->t, c->session)};
    struct reader r = reader_of(row.session.vacancies);
    struct buffer kept = {0};
    size_t fitting = 0;
    struct vacancy v;

    if (newest)
        put_vacancy(&kept, newest);
    for (int count = 1; kept.len <= VACANCIES_BYTES_MAX; count++) {
        fitting = kept.len;
        if (count > VACANCIES_MAX || !take_vacancy(&r, &v))
            break;
        if (!is_at(&v, parent, name) && !(newest && v.pid != ANY_PROCESS && v.pid == newest->pid))
            put_vacancy(&kept, &v);
    }
    row.session.vacancies = bytes_of(kept.at, fitting);
    journal_put(c->t, &row);
    buffer_free(&kept);
}

static bool is_clients_file(const struct op_context *c, const struct node_record *node)
{
    return tree_rules(c->t) >= 2 && node->kind == COORD_FILE && node->flags & NODE_IN_ZK &&
           (node->acl.len > 0 || node->long_name.len > 0);
}

void heirs_note_leaving(const struct op_context *c, const struct node_record *node)
{
    bool is_removal = c->op->kind == COORD_OP_REMOVE;
    struct vacancy v = {is_removal ? c->op->pid : ANY_PROCESS, {RECORD_NODE, .node = *node}};

    if (!is_clients_file(c, node) || (is_removal && v.pid == ANY_PROCESS))
        return;
    v.forebear.node.data = (struct bytes){0};
    replace_vacancy(c, node->parent, node->name, &v);
}

static bool find_forebear(const struct op_context *c, const struct place *p,
                          struct node_record *forebear)
{
    struct vacancy v;

    if (!(p->parent.flags & NODE_IN_ZK))
        return false;
    if (p->taken) {
        *forebear = p->node;
        return is_clients_file(c, forebear);
    }
    struct reader r = reader_of(tree_session(c->t, c->session)->vacancies);
    while (take_vacancy(&r, &v)) {
        *forebear = v.forebear.node;
        if (is_at(&v, p->parent.id, p->name))
            return (v.pid == ANY_PROCESS || v.pid == c->op->pid) &&
                   (forebear->owner == 0 || tree_session(c->t, forebear->owner));
    }
    return false;
}

bool heirs_are_expected(const struct op_context *c, const struct place *p)
{
    struct node_record forebear;
    return find_forebear(c, p, &forebear);
}

int heirs_check_name(const struct op_context *c, const struct place *p, bool is_heir)
{
    bool is_plain_already = p->taken && p->node.long_name.len == 0;

    return !is_heir && !is_plain_already && zk_view_reserves(c->t, &p->parent, p->name) ? -EINVAL
                                                                                        : 0;
}

void heirs_inherit(const struct op_context *c, const struct place *p, struct node_record *node)
{
    struct node_record forebear;
    int64_t mtime_ns = node->mtime_ns;

    if (node->kind != COORD_FILE || node->owner || !find_forebear(c, p, &forebear))
        return;
    if (!p->taken)
        replace_vacancy(c, p->parent.id, p->name, NULL);
    node->long_name = forebear.long_name;
    if (forebear.acl.len == 0)
        return; /* A chmod had made it a mount's node. */

    uint64_t own_version = node->version; /* Those who have the file open never see it go back. */
    node->version = forebear.version;
    edit_mark_written(c->t, node, false);
    node->version = MAX(node->version, own_version);
    node->mtime_ns = mtime_ns;
    node->czxid = forebear.czxid;
    node->pzxid = forebear.pzxid;
    node->birth_ns = forebear.birth_ns;
    node->acl = forebear.acl;
    node->acl_version = forebear.acl_version;
    node->uid = forebear.uid;
    node->gid = forebear.gid;
    node->mode = forebear.mode;
    node->life = forebear.life;
    node->owner = forebear.owner;
    node->ttl_ms = forebear.ttl_ms;
}
