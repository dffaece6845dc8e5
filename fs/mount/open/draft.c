/* draft.c: a draft's life and its edits. publish.c has the states DUE and SENT. */
#include "fs/mount/open/draft_private.h"

/* A program that holds a file's lock and has written nothing for this long, as after writing its
 * pid, is taken to have paused. */
enum { PAUSE_MS = 100 };

void drafts_init(struct drafts *drafts, struct cluster *c, struct ephemerals *ephemerals,
                 const struct locks *locks)
{
    *drafts = (struct drafts){.cluster = c, .ephemerals = ephemerals, .locks = locks};
}

bool draft_is_publishing(const struct draft *draft)
{
    return draft->state == DRAFT_DUE || draft->state == DRAFT_SENT;
}

bool draft_is_dirty(const struct draft *draft)
{
    return draft->state == DRAFT_OPEN || draft_is_publishing(draft);
}

bool draft_is_bare(const struct draft *draft)
{
    return draft->state == DRAFT_OPEN && edits_replace(&draft->edits) && !draft->is_written &&
           draft->value->bytes.len == 0 && !draft->inode->file->birth;
}

bool draft_is_outdated(const struct draft *draft)
{
    const struct file *file = draft->inode->file;

    return !edits_replace(&draft->edits) && !file->birth && !file->node->removed &&
           draft->base_mzxid != file->node->stat.mzxid;
}

static void check(const struct draft *draft)
{
    INVARIANT(draft->inode->draft == draft && draft->writers > 0);
    INVARIANT((draft->state == DRAFT_SENT) == (draft->call != NULL));
    INVARIANT((draft->state == DRAFT_FAILED) == (draft->error != 0));
    INVARIANT(draft_is_dirty(draft) == (draft->changes != draft->changes_published));
    INVARIANT(!draft_is_dirty(draft) || (draft->value && draft->value->mzxid == 0));
    INVARIANT(!draft_is_dirty(draft) || !draft->is_shown || draft->inode->value == draft->value);
}

void draft_set_state(struct draft *draft, enum draft_state state)
{
    static const unsigned MAY_FOLLOW[] = {
        [DRAFT_CLEAN] = 1 << DRAFT_OPEN,
        [DRAFT_OPEN] = 1 << DRAFT_DUE,
        [DRAFT_DUE] = 1 << DRAFT_SENT,
        [DRAFT_SENT] = 1 << DRAFT_DUE,
        [DRAFT_FAILED] = 0,
    };
    struct drafts *drafts = draft->drafts;
    bool was_publishing = draft_is_publishing(draft);

    INVARIANT(state == DRAFT_CLEAN || state == DRAFT_FAILED ||
              MAY_FOLLOW[draft->state] & 1U << state);
    draft->state = state;
    waiter_cancel(&draft->waiter);
    if (!draft_is_dirty(draft)) {
        draft->changes_published = draft->changes;
        draft->is_written = draft->is_appended = false;
        draft->has_killed_user = draft->has_lost_lock = false;
        g_clear_pointer(&draft->locks, g_array_unref);
        draft->last_user.thread = 0;
        draft->times.flags = 0;
    }
    if (draft_is_publishing(draft) && !was_publishing) {
        g_queue_push_tail_link(&drafts->publishing, &draft->publishing_link);
    } else if (was_publishing && !draft_is_publishing(draft)) {
        g_queue_unlink(&drafts->publishing, &draft->publishing_link);
        waitlist_wake(&draft->ended);
        waitlist_wake(&drafts->moved);
    }
    check(draft);
}

void draft_show(struct draft *draft)
{
    if (draft->is_shown)
        inode_show(draft->inode, draft->value);
}

bool draft_has_user(const struct draft *draft, pid_t process)
{
    for (unsigned i = 0; i < draft->users->len; i++)
        if (g_array_index(draft->users, pid_t, i) == process)
            return true;
    return false;
}

static void add_user(struct draft *draft, pid_t process)
{
    if (draft_has_user(draft, process))
        return;
    /* The users after the opener are mostly its short-lived children, which a search finds
     * anyway. */
    if (draft->users->len == DRAFT_USERS_MAX)
        g_array_remove_index(draft->users, 1);
    g_array_append_val(draft->users, process);
}

void draft_note_user(struct draft *draft, pid_t thread)
{
    const struct locks *locks = draft->drafts->locks;
    struct host *host = draft->drafts->cluster->host;

    if (thread == draft->last_user.thread && locks->grants == draft->last_user.grants)
        return;
    draft->last_user.thread = thread;
    draft->last_user.grants = locks->grants;
    if (thread != 0 && thread != draft->opener)
        add_user(draft, host->process_of(host, thread));
    locks_add_covering(locks, thread, &draft->locks);
}

void drafts_note_lost_lock(void *drafts, uint64_t name)
{
    for (const GList *link = ((struct drafts *)drafts)->all.head; link; link = link->next) {
        struct draft *draft = link->data;

        draft->has_lost_lock |= lock_names_have(draft->locks, name);
    }
}

void draft_resume(struct waiter *waiter)
{
    struct draft *draft = CONTAINER_OF(waiter, struct draft, waiter);

    if (draft->state == DRAFT_OPEN)
        draft_publish(draft, AUDIENCE_DEAF);
    else
        draft_send(draft);
}

static struct draft *draft_new(struct drafts *drafts, struct inode *inode, struct value *version,
                               const struct caller *caller)
{
    struct host *host = drafts->cluster->host;
    const struct file *file = inode->file;
    const struct creation *creation = file->birth ? &file->birth->creation : NULL;
    struct draft *draft = g_new(struct draft, 1);

    *draft = (struct draft){
        .drafts = drafts,
        .inode = inode_ref(inode),
        .link.data = draft,
        .publishing_link.data = draft,
        .is_shown = inode->handles.length == 0,
        .dir = node_ref(creation                  ? creation->dir->node
                        : file->role == ROLE_DATA ? file->node
                                                  : file->node->parent),
        .boxes = creation ? creation->boxes : 0,
        .uid = caller->uid,
        .opener = host->process_of(host, caller->thread),
        .users = g_array_new(FALSE, FALSE, sizeof(pid_t)),
        .opened = host->mark_forks(host),
        .base_mzxid = version ? version->mzxid : 0,
        .edits = NO_EDITS,
    };
    waiter_init(&draft->waiter, &drafts->cluster->agenda, draft_resume);
    value_assign(&draft->value, version);
    add_user(draft, draft->opener);
    g_queue_push_tail_link(&drafts->all, &draft->link);
    inode->draft = draft;
    inode_pin(inode);
    inode_retire(inode);
    return draft;
}

struct draft *draft_join(struct drafts *drafts, struct inode *inode, struct value *version,
                         const struct caller *caller)
{
    struct draft *draft = inode->draft ? inode->draft : draft_new(drafts, inode, version, caller);

    draft->writers++;
    if (!draft->value && version)
        draft_rebase(draft, version);
    /* The inode of a bind mount may be an old one. The open drops its pages. */
    if (draft->is_shown && draft->value && inode->value != draft->value) {
        inode->has_advanced |= !inode_is_present(inode);
        draft_show(draft);
        inode_drop_attributes(inode);
    }
    check(draft);
    return draft;
}

void draft_leave(struct draft *draft)
{
    struct drafts *drafts = draft->drafts;
    struct inode *inode = draft->inode;

    if (--draft->writers > 0)
        return;
    INVARIANT(!draft_is_dirty(draft) && draft->ended.waiters.length == 0);
    ephemerals_closed(drafts->ephemerals, inode, draft->boxes & BOX_HELD);
    g_queue_unlink(&drafts->all, &draft->link);
    cache_unref(&drafts->cluster->mirror.cache, draft->dir);
    value_assign(&draft->value, NULL);
    edits_clear(&draft->edits);
    g_array_unref(draft->users);
    g_clear_pointer(&draft->locks, g_array_unref);
    g_free(draft->final_name);
    g_free(draft);
    inode->draft = NULL;
    inode_unpin(inode);
    inode_unref(inode);
}

/* Published bytes are shared with readers, so the first change copies the first `keep` of them. */
static void begin_change(struct draft *draft, size_t keep)
{
    struct host *host = draft->drafts->cluster->host;

    INVARIANT(draft->state == DRAFT_CLEAN || draft->state == DRAFT_OPEN);
    draft->changes++;
    if (draft->state == DRAFT_CLEAN) {
        struct value *copy =
            value_new(keep > 0 ? value_slice(draft->value, 0, keep) : (struct bytes){0});

        value_assign(&draft->value, NULL);
        draft->value = copy;
        draft_show(draft);
        draft_set_state(draft, DRAFT_OPEN);
    }
    draft->times.flags &= ~(uint32_t)COORD_SET_MTIME;
    draft->value->mtime_ns = host->wall_ns(host);
}

void draft_write(struct draft *draft, size_t offset, struct bytes bytes)
{
    begin_change(draft, SIZE_MAX);
    if (bytes.len > 0) {
        value_resize(draft->value, MAX(draft->value->bytes.len, offset + bytes.len));
        memcpy(draft->value->bytes.at + offset, bytes.at, bytes.len);
        edits_note_write(&draft->edits, offset, bytes.len);
        draft->is_written = true;
    }
    draft_show(draft);
}

void draft_truncate(struct draft *draft, size_t size)
{
    begin_change(draft, size);
    value_resize(draft->value, size);
    edits_note_truncation(&draft->edits, size);
    draft_show(draft);
}

void draft_begin_empty(struct draft *draft)
{
    begin_change(draft, 0);
    draft_show(draft);
}

void draft_forgive(struct draft *draft)
{
    if (draft->state == DRAFT_FAILED && draft->error != -ECANCELED)
        draft_discard(draft, 0);
}

void draft_set_times(struct draft *draft, const struct coord_op *op)
{
    draft->times.flags |= op->flags & (COORD_SET_ATIME | COORD_SET_MTIME);
    if (op->flags & COORD_SET_ATIME)
        draft->times.atime_ns = op->atime_ns;
    if (op->flags & COORD_SET_MTIME)
        draft->times.mtime_ns = draft->value->mtime_ns = op->mtime_ns;
    draft_show(draft);
}

void draft_rebase(struct draft *draft, struct value *version)
{
    draft->base_mzxid = version->mzxid;
    draft->was_read = false;
    /* It was open only to create the file, which another has done. */
    if (draft->state == DRAFT_OPEN && edits_are_none(&draft->edits))
        draft_set_state(draft, DRAFT_CLEAN);
    if (!draft_is_dirty(draft)) {
        value_assign(&draft->value, version);
        edits_clear(&draft->edits);
    } else if (!edits_replace(&draft->edits)) {
        struct value *redone =
            edits_redo(&draft->edits, draft->value, buffer_bytes(&version->bytes));

        value_assign(&draft->value, NULL);
        draft->value = redone;
        draft_show(draft);
        inode_drop_attributes(draft->inode);
    }
}

void draft_publish_at_pause(struct draft *draft)
{
    if (draft->state == DRAFT_OPEN && draft->is_written)
        waiter_wait_until(&draft->waiter, cluster_now_ms(draft->drafts->cluster) + PAUSE_MS);
}

struct draft *draft_next_dirty(const struct file *file, const struct draft *previous)
{
    for (const GList *link = previous ? previous->inode->link.next : file->inodes.head; link;
         link = link->next) {
        struct draft *draft = ((struct inode *)link->data)->draft;

        if (draft && draft_is_dirty(draft))
            return draft;
    }
    return NULL;
}

void draft_discard(struct draft *draft, int error)
{
    struct file *file = draft->inode->file;

    if (draft->call)
        coord_session_abandon(draft->drafts->cluster->session, g_steal_pointer(&draft->call));
    draft->error = error;
    draft_set_state(draft, error != 0 ? DRAFT_FAILED : DRAFT_CLEAN);
    if (file->birth && !draft_next_dirty(file, NULL))
        birth_abort(file);
}

void draft_give_up(struct draft *draft, int error)
{
    struct cluster *c = draft->drafts->cluster;
    const struct file *file = draft->inode->file;

    if (!draft_is_dirty(draft))
        return;
    const char *name = file->birth               ? file->birth->creation.name
                       : file->role == ROLE_DATA ? COORD_NAME_DATA
                                                 : file->node->name;
    g_autofree char *path = path_in(c, draft->dir, name);

    draft->drafts->unsent++;
    c->host->keep_unsent(c->host, path, draft->uid, buffer_bytes(&draft->value->bytes),
                         error == -ENOLCK ? "a lock was lost" : strerror(-error));
    draft_discard(draft, error);
}

void drafts_abandon(struct drafts *drafts, int error)
{
    for (const GList *link = drafts->all.head; link; link = link->next) {
        struct draft *draft = link->data;

        if (draft->state == DRAFT_OPEN && !draft->is_written)
            draft_discard(draft, error);
        else
            draft_give_up(draft, error);
    }
}

void drafts_drop_bare(const struct file *file)
{
    for (struct draft *draft = NULL; (draft = draft_next_dirty(file, draft));)
        if (draft_is_bare(draft))
            draft_discard(draft, 0);
}
