#include "fs/cli/release/plan.h"

#include "fs/cli/io/path.h"
#include "fs/cli/io/report.h"
#include "fs/cli/read/node.h"
#include "lib/base.h"
#include "lib/progress.h"
#include "lib/quote.h"
#include "lib/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SET_OWNER_AND_MODE = COORD_SET_MODE | COORD_SET_UID | COORD_SET_GID };

struct planner {
    struct plan *plan;
    const struct plan_options *options;
    /* The image's node for the user's path, below any that `is_way`. */
    const struct image_node *top;
    size_t top_len, seen;
    struct buffer value;
};

/* One name, as it is and as it should be. */
struct pair {
    int dir;
    const char *name, *path;
    const struct coord_stat *is;     /* NULL if the name is free. */
    const struct image_node *wanted; /* NULL if the name should be free. */
    uint64_t zxid;                   /* The zxid at which `is` was read. */
    uint32_t dir_mode;
    const struct bytes *data; /* That of `is`, or NULL if the listing did not bring it. */
};

static void print_change(const struct planner *p, const char *verb, const char *path)
{
    if (!p->options->prints)
        return;
    const char *below = path + p->top_len;
    char *shown = path_join(p->options->shown_top, below + (*below == '/'));

    progress_end();
    printf("%s ", verb);
    quote_text(bytes_of_text(shown));
    putchar('\n');
    free(shown);
}

static struct coord_op *add_change(struct planner *p, uint8_t kind, const char *path)
{
    return batch_add(&p->plan->changes, kind, path, (struct bytes){0});
}

static void add_check(struct planner *p, const char *path, uint64_t zxid, uint32_t children)
{
    struct coord_op *op = batch_add(&p->plan->checks, COORD_OP_CHECK, path, (struct bytes){0});

    op->flags = COORD_IF_UNCHANGED;
    op->unchanged_since = zxid;
    op->child_count = children;
}

/* The mode and owner to give a node, whose present ones are in `is` unless it is new. A set-id bit
 * is kept only along with the owner or group that it was set for. */
static struct coord_op attributes_for(const struct planner *p, const struct coord_stat *wanted,
                                      const struct coord_stat *is)
{
    struct coord_op op = {
        .mode = wanted->mode, .uid = is ? is->uid : geteuid(), .gid = is ? is->gid : getegid()};

    if (p->options->sets_owners && geteuid() == 0)
        op.uid = wanted->uid;
    if (p->options->sets_owners &&
        (geteuid() == 0 || (op.uid == geteuid() && group_member(wanted->gid)))) {
        op.gid = wanted->gid;
        op.flags |= !is || op.gid != is->gid ? COORD_SET_GID : 0;
    }
    if (wanted->kind == COORD_FILE)
        op.mode &= ~(uint32_t)((op.uid != wanted->uid ? S_ISUID : 0) |
                               (op.gid != wanted->gid ? S_ISGID : 0));
    else if (is && !p->options->sets_owners)
        op.mode |= is->mode & S_ISGID; /* A directory may have inherited it. */
    op.flags |= !is || op.uid != is->uid ? COORD_SET_UID : 0;
    op.flags |= is && wanted->kind != COORD_SYMLINK && op.mode != is->mode ? COORD_SET_MODE : 0;
    return op;
}

static void set_attributes(struct planner *p, const char *path, struct coord_op attributes)
{
    struct coord_op *op = add_change(p, COORD_OP_SET_ATTRIBUTES, path);

    op->flags = attributes.flags & SET_OWNER_AND_MODE;
    op->mode = attributes.mode;
    op->uid = attributes.uid;
    op->gid = attributes.gid;
}

/* Whether we own the node, but must give ourselves the right to write it before we can change
 * it. */
static bool is_closed_to_owner(uint8_t kind, uint32_t mode, uint32_t uid)
{
    uint32_t needed = kind == COORD_DIRECTORY ? S_IWUSR | S_IXUSR : S_IWUSR;

    return geteuid() != 0 && uid == geteuid() && (mode & needed) != needed;
}

static void create(struct planner *p, const char *path, const struct image_node *node,
                   uint32_t dir_mode)
{
    struct coord_op attributes = attributes_for(p, &node->stat, NULL);
    struct coord_op *op = add_change(p, COORD_OP_CREATE, path);
    size_t count;
    const struct image_node *children = image_children(node, &count);
    bool is_closed = count > 0 && is_closed_to_owner(COORD_DIRECTORY, attributes.mode, geteuid());

    print_change(p, "create", path);
    op->flags = attributes.flags;
    op->node_kind = node->stat.kind;
    op->life = node->stat.life;
    op->ttl_ms = node->stat.ttl_ms;
    op->data = buffer_bytes(&node->data);
    op->mode = attributes.mode | (is_closed ? S_IRWXU : 0);
    op->uid = attributes.uid;
    op->gid = attributes.gid;
    for (size_t i = 0; i < count; i++) {
        char *child_path = path_join(path, children[i].name);

        create(p, child_path, &children[i], attributes.mode | (dir_mode & S_ISGID));
        free(child_path);
    }
    if (is_closed || (p->options->sets_owners && node->stat.kind == COORD_DIRECTORY &&
                      dir_mode & ~attributes.mode & S_ISGID))
        set_attributes(p, path,
                       (struct coord_op){.flags = COORD_SET_MODE, .mode = attributes.mode});
}

static int plan_pair(struct planner *p, const struct pair *pair, bool *stays);

static int compare_next(const struct coord_answer *is, size_t i, const struct image_node *wanted)
{
    if (i == is->child_count || !wanted)
        return wanted ? 1 : -1;
    return bytes_compare(is->children[i].name, bytes_of_text(wanted->name));
}

/* Goes through the two sorted lists side by side. *any_stays is set if a child is not removed. */
static int plan_children(struct planner *p, const struct pair *parent, int dir, bool *any_stays)
{
    struct control_answer listing = {0};
    const struct coord_answer *is = &listing.answer;
    size_t count = 0;
    const struct image_node *wanted =
        parent->wanted ? image_children(parent->wanted, &count) : NULL;
    uint32_t persistent = 0;
    int error = control_list(dir, "", &listing);

    for (size_t i = 0, w = 0; error == 0 && (i < is->child_count || w < count);) {
        int order = compare_next(is, i, w < count ? &wanted[w] : NULL);
        struct bytes name = order <= 0 ? is->children[i].name : bytes_of_text(wanted[w].name);
        char *text = text_format("%.*s", (int)name.len, (const char *)name.at);
        char *path = path_join(parent->path, text);
        const struct bytes *data =
            order <= 0 && is->children[i].has_data ? &is->children[i].data : NULL;
        struct pair pair = {dir,
                            text,
                            path,
                            order <= 0 ? &is->children[i++].stat : NULL,
                            order >= 0 ? &wanted[w++] : NULL,
                            is->zxid,
                            is->node.stat.mode,
                            data};

        persistent += pair.is && pair.is->owner == 0;
        error = plan_pair(p, &pair, any_stays);
        free(path);
        free(text);
    }
    add_check(p, parent->path, parent->zxid, persistent);
    control_answer_free(&listing);
    return error;
}

static int has_wanted_data(struct planner *p, const struct pair *pair, int node, bool *has)
{
    struct bytes wanted = buffer_bytes(&pair->wanted->data);
    int error = 0;

    *has = pair->is->size == wanted.len;
    if (!*has || wanted.len == 0)
        return 0;
    if (pair->is->kind == COORD_SYMLINK) {
        char target[PATH_MAX];
        ssize_t len = readlinkat(node, "", target, sizeof target);

        *has = len >= 0 && bytes_equal(bytes_of(target, (size_t)len), wanted);
        return len < 0 ? -errno : 0;
    }
    error =
        node_read(node, pair->is->kind == COORD_DIRECTORY ? COORD_NAME_DATA : "", &p->value, NULL);
    *has = error == 0 && bytes_equal(buffer_bytes(&p->value), wanted);
    return error == -EACCES ? 0 : error;
}

static void drop_last_change(struct planner *p)
{
    p->plan->changes.ops.len -= sizeof(struct coord_op);
}

static int update(struct planner *p, const struct pair *pair, int node, bool has_data)
{
    const struct coord_stat *is = pair->is;
    struct coord_op attributes = attributes_for(p, &pair->wanted->stat, is);
    bool is_closed = is_closed_to_owner(is->kind, is->mode, is->uid), any_stays = false;
    int error = 0;

    if (pair->wanted == p->top && p->options->keeps_top_mode)
        attributes = (struct coord_op){.mode = is->mode};
    if (!has_data || attributes.flags != 0)
        print_change(p, has_data ? "chmod" : "write", pair->path);
    if (is_closed)
        set_attributes(p, pair->path,
                       (struct coord_op){.flags = COORD_SET_MODE, .mode = is->mode | S_IRWXU});
    size_t changes = batch_count(&p->plan->changes);
    if (!has_data)
        add_change(p, COORD_OP_SET, pair->path)->data = buffer_bytes(&pair->wanted->data);
    if (is->kind == COORD_DIRECTORY)
        error = plan_children(p, pair, node, &any_stays);
    else if (has_data)
        add_check(p, pair->path, pair->zxid, 0);
    if (is_closed && batch_count(&p->plan->changes) == changes)
        drop_last_change(p);
    else if (is_closed)
        attributes.flags |= COORD_SET_MODE;
    if (attributes.flags != 0)
        set_attributes(p, pair->path, attributes);
    return error;
}

/* Removes what has the name, unless it contains an ephemeral, and then creates what is wanted. */
static int replace(struct planner *p, const struct pair *pair, int node, bool *stays)
{
    struct pair extra = *pair;
    bool has_ephemeral = false;
    int error = 0;

    extra.wanted = NULL;
    if (pair->is->kind == COORD_DIRECTORY)
        error = plan_children(p, &extra, node, &has_ephemeral);
    *stays |= has_ephemeral;
    if (error != 0 || has_ephemeral)
        return error == 0 && pair->wanted ? -EEPHEMERAL : error;
    print_change(p, "remove", pair->path);
    add_change(p, COORD_OP_REMOVE, pair->path);
    if (pair->wanted)
        create(p, pair->path, pair->wanted, pair->dir_mode);
    return 0;
}

static int plan_name(struct planner *p, int dir, const char *name, const char *path,
                     const struct image_node *wanted);

/* Somebody else has made the directory since it was found to be missing. */
static int pass_through(struct planner *p, const struct pair *way)
{
    size_t count;
    const struct image_node *child = image_children(way->wanted, &count);
    char *path = path_join(way->path, child->name);
    int node = way->is->kind == COORD_DIRECTORY ? node_open(way->dir, way->name) : -ENOTDIR;
    int error = node < 0 ? node : plan_name(p, node, child->name, path, child);

    node_close(&node);
    free(path);
    return error;
}

static int plan_existing(struct planner *p, const struct pair *pair, bool *stays)
{
    bool is_same_kind = pair->wanted && pair->wanted->stat.kind == pair->is->kind;
    int node = node_open(pair->dir, *pair->name ? pair->name : ".");
    bool has_data = false;
    int error = MIN(node, 0);

    if (error == 0 && is_same_kind)
        error = has_wanted_data(p, pair, node, &has_data);
    if (error == 0 && is_same_kind && (has_data || pair->is->kind != COORD_SYMLINK))
        error = update(p, pair, node, has_data);
    else if (error == 0)
        error = replace(p, pair, node, stays);
    node_close(&node);
    return error;
}

static int plan_pair(struct planner *p, const struct pair *pair, bool *stays)
{
    int error = 0;

    progress_show("comparing: %zu files", ++p->seen);
    if (!pair->is) {
        create(p, pair->path, pair->wanted, pair->dir_mode);
    } else if (pair->is->owner != 0) {
        *stays = true;
        error = pair->wanted ? -EEPHEMERAL : 0;
    } else if (pair->wanted && pair->wanted->is_way) {
        error = pass_through(p, pair);
    } else if (pair->data && pair->wanted && pair->wanted->stat.kind == COORD_FILE) {
        error = update(p, pair, -1, bytes_equal(*pair->data, buffer_bytes(&pair->wanted->data)));
    } else {
        error = plan_existing(p, pair, stays);
    }
    if (error == 0 &&
        batch_count(&p->plan->checks) + batch_count(&p->plan->changes) > COORD_STAGED_OPS_MAX)
        error = -ETOOLARGE;
    if (error != 0 && !p->plan->failed)
        p->plan->failed = text_format("%s", pair->path);
    return error;
}

static int plan_name(struct planner *p, int dir, const char *name, const char *path,
                     const struct image_node *wanted)
{
    struct control_answer listing = {0};
    const struct coord_answer *is = &listing.answer;
    int error = control_list(dir, *name ? name : ".", &listing);
    struct pair pair = {dir, name, path, NULL, wanted, is->zxid, is->node.stat.mode, NULL};
    bool stays = false;

    if (!*name)
        pair.is = &is->node.stat;
    else if (is->child_count > 0)
        pair.is = &is->children[0].stat;
    if (error == 0)
        error = plan_pair(p, &pair, &stays);
    control_answer_free(&listing);
    return error;
}

int plan_make(struct plan *plan, const struct image *image, int dir, const char *name,
              const char *path, const struct plan_options *options)
{
    struct planner p = {plan, options, &image->top, strlen(path), 0, {0}};
    size_t count;

    while (p.top->is_way)
        p.top = image_children(p.top, &count);
    int error = plan_name(&p, dir, name, path, &image->top);
    buffer_free(&p.value);
    return error;
}

int plan_commit(struct plan *plan, int anchor_status_fd)
{
    struct batch *all = &plan->checks;

    buffer_put(&all->ops, plan->changes.ops.at, plan->changes.ops.len);
    int error = batch_commit_in_stages(all, AT_FDCWD, node_path(anchor_status_fd, ""));
    if (error == -E2BIG)
        return -ETOOLARGE;
    if (all->result.error != 0 && all->result.failed_op < batch_count(all))
        plan->failed =
            text_format("%s", (const char *)batch_ops(all)[all->result.failed_op].path.at);
    return error;
}

void plan_free(struct plan *plan)
{
    batch_free(&plan->checks);
    batch_free(&plan->changes);
    free(plan->failed);
    *plan = (struct plan){0};
}
