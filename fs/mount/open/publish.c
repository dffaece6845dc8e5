/* publish.c: takes a draft from DUE to its commit, through outages, new sessions and rivals. */
#include "fs/mount/open/draft_private.h"

static bool is_ephemeral(const struct draft *draft)
{
    return draft->boxes & (BOX_EPHEMERAL | BOX_HELD);
}

/* Whether the publication must fail if the file has changed, because its writer has read the file
 * and will hear of the failure. */
static bool is_conditional(const struct draft *draft)
{
    return draft->was_read && draft->audience == AUDIENCE_CALLER;
}

/* The draft becomes the cache's own value, so that those who read it go on into appends. */
static void adopt(struct draft *draft, const struct coord_stat *stat)
{
    struct node *node = draft->inode->file->node;
    bool replaces = edits_replace(&draft->edits) && !draft->is_appended;

    draft_set_state(draft, DRAFT_CLEAN);
    if (!replaces)
        edits_clear(&draft->edits);
    if (stat->size != draft->value->bytes.len)
        return; /* It was appended to a rival's bytes, and so is outdated. */
    draft->base_mzxid = stat->mzxid;
    value_stamp(draft->value, stat);
    draft_show(draft);
    if (node->stat.mzxid == stat->mzxid && !node->removed)
        value_assign(&node->value, draft->value);
}

static void finish_birth(struct draft *draft, const struct coord_op_result *result)
{
    struct file *born = birth_complete(draft->inode->file, &result->stat);

    if (draft->boxes) {
        draft->final_name = g_strdup_printf("%.*s\n", (int)result->name.len, result->name.at);
        if (!born->node->value)
            value_assign(&born->node->value, draft->value);
        ephemerals_add(draft->drafts->ephemerals, draft->inode, draft->dir, result->name,
                       result->stat.owner);
    }
    file_unref(born);
}

/* Whether a refusal only means that the draft must be judged again. */
static bool may_try_again(struct draft *draft, int error)
{
    struct file *file = draft->inode->file;

    if (error == -COORD_ECHANGED && file->birth) {
        struct node *rival = node_child(draft->dir, file->birth->creation.name);

        if (rival && rival->stat.kind == COORD_FILE)
            birth_yield(file, rival);
        return !rival || rival->stat.kind == COORD_FILE;
    }
    if (error == -COORD_ECHANGED)
        return !is_ephemeral(draft) && !is_conditional(draft);
    return error == -COORD_EEXPIRED || (error == -ENOENT && !file->birth && file->node->removed);
}

static void on_result(void *context, const struct coord_result *result)
{
    struct draft *draft = context;

    draft->call = NULL;
    draft_set_state(draft, DRAFT_DUE);
    if (result->error == 0) {
        if (draft->inode->file->birth)
            finish_birth(draft, &result->ops[0]);
        if (edits_replace(&draft->edits) || result->ops[0].stat.czxid == result->zxid)
            drafts_drop_bare(draft->inode->file);
        adopt(draft, &result->ops[0].stat);
    } else if (may_try_again(draft, result->error)) {
        waiter_wake(&draft->waiter);
    } else {
        bool name_is_taken = result->error == -COORD_ECHANGED && draft->inode->file->birth;

        draft_give_up(draft, name_is_taken ? -EEXIST : result->error);
    }
}

static void submit(struct draft *draft)
{
    struct cluster *c = draft->drafts->cluster;
    const struct file *file = draft->inode->file;
    struct coord_op op = {
        .kind = COORD_OP_SET,
        .flags = draft->times.flags | (cluster_has_newest_rules(c) ? COORD_ADMITTED : 0U),
        .at = file->node->stat.id,
        .data = buffer_bytes(&draft->value->bytes),
        .atime_ns = draft->times.atime_ns,
        .mtime_ns = draft->times.mtime_ns,
        .mzxid = draft->base_mzxid,
    };
    struct coord_txn txn = {.caller.uid = draft->uid, .op_count = 1, .ops = &op};

    if (file->birth)
        birth_describe(file, &op, &txn.caller);
    /* If a rival has created the file meanwhile, `flock`, `touch` and `>>` must not empty it. */
    if (is_ephemeral(draft))
        op.flags |= file->birth ? 0 : COORD_IF_OWNED;
    else if (draft->is_appended || edits_are_none(&draft->edits))
        op.flags |= COORD_APPEND;
    else if (!edits_replace(&draft->edits) || is_conditional(draft))
        op.flags |= COORD_IF_MZXID;
    draft->call = coord_session_submit(c->session, &txn, on_result, draft);
    draft_set_state(draft, DRAFT_SENT);
}

/* Returns why the draft can never be published, or 0. */
static int obstacle(const struct draft *draft)
{
    const struct file *file = draft->inode->file;

    if (file->was_unlinked)
        return 0;
    if (draft->has_lost_lock)
        return -ENOLCK;
    if (file->node->removed && draft->boxes)
        return -ENOENT;
    if (is_ephemeral(draft) && !file->birth &&
        !ephemerals_is_maker(draft->drafts->ephemerals, draft->inode))
        return -ESTALE;
    return 0;
}

/* Returns what the draft must wait for, or NULL. */
static struct waitlist *hindrance(const struct draft *draft)
{
    struct drafts *drafts = draft->drafts;
    struct cluster *c = drafts->cluster;
    const struct file *file = draft->inode->file;

    if (c->host->guard_is_stopping(c->host) ||
        ephemerals_is_restoring(drafts->ephemerals, file->node))
        return &c->news;
    /* Only one draft creates a new file. */
    for (struct draft *other = NULL; file->birth && (other = draft_next_dirty(file, other));)
        if (other->state == DRAFT_SENT)
            return &other->ended;
    return NULL;
}

void draft_send(struct draft *draft)
{
    struct cluster *c = draft->drafts->cluster;
    const struct file *file = draft->inode->file;
    struct waitlist *wait = hindrance(draft);
    int error = wait ? 0 : obstacle(draft);

    INVARIANT(draft->state == DRAFT_DUE);
    if (!wait && error == 0 && draft_is_outdated(draft) && !edits_are_none(&draft->edits) &&
        !draft->is_appended && !is_ephemeral(draft)) {
        error = is_conditional(draft) ? -ESTALE : mirror_fetch(&c->mirror, file->node);
        if (error == 0)
            draft_rebase(draft, file->node->value);
    }
    if (wait || error == -EAGAIN)
        waiter_wait(&draft->waiter, wait ? wait : &c->news);
    else if (error != 0)
        draft_give_up(draft, error);
    else if (file->node->removed || (!file->birth && edits_are_none(&draft->edits)))
        draft_discard(draft, 0); /* As on a disk, the bytes of a removed file go nowhere. */
    else
        submit(draft);
}

void draft_publish(struct draft *draft, enum audience audience)
{
    if (draft->state != DRAFT_OPEN)
        return;
    draft->audience = audience;
    draft_set_state(draft, DRAFT_DUE);
    draft_send(draft);
}

bool drafts_are_dropping(const struct drafts *drafts, const struct node *dir, const char *name)
{
    for (const GList *link = drafts->publishing.head; link; link = link->next) {
        const struct draft *draft = link->data;
        const struct birth *birth = draft->inode->file->birth;

        if (draft->boxes && birth && draft->dir == dir && strcmp(birth->creation.name, name) == 0)
            return true;
    }
    return false;
}
