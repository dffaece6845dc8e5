#include "fs/mount/handover/state.h"
#include "fs/mount/calls/steps.h"
#include "fs/mount/inodes/past.h"

static carry_function carry_node, carry_file, carry_inode, carry_handle, carry_draft, carry_birth,
    carry_lock, carry_ask, carry_replay, carry_listed, carry_past, carry_coord_stat, carry_value;

static struct mount *mount_of(const struct carrier *c)
{
    return c->context;
}

bool mount_pause_replays(struct mount *m, bool pauses)
{
    m->player.is_paused = pauses;
    return !m->player.is_busy;
}

bool mount_is_at_rest(const struct mount *m)
{
    for (const GList *link = m->requests.head; link; link = link->next) {
        const struct request *r = link->data;
        bool is_queued = r->ask && r->ask->state == ASK_QUEUED && r->patience == PATIENCE_LOCK;
        bool is_yet_to_ask = !r->ask && r->call.kind == CALL_LOCK && !r->call.lock.unlocks &&
                             !r->call.lock.no_wait && !r->sent;
        if (!is_queued && !is_yet_to_ask)
            return false;
    }
    return !m->player.is_busy && !mount_is_publishing(m) && m->cluster.agenda.ready.length == 0;
}

/* Fields that need more than a line of a list. */

static void carry_u32(struct carrier *c, void *number)
{
    CARRY_NUMBER(*(uint32_t *)number);
}

static void carry_u64(struct carrier *c, void *number)
{
    CARRY_NUMBER(*(uint64_t *)number);
}

/* `resume` is NULL for a waiter that mount_start() has made. */
static void carry_alarm(struct carrier *c, struct waiter *waiter, void (*resume)(struct waiter *))
{
    int64_t due_ms = waiter->alarm ? waiter->due_ms : INT64_MAX;

    INVARIANT(!waiter->queue);
    CARRY_NUMBER(due_ms);
    if (c->loads && resume)
        waiter_init(waiter, &mount_of(c)->cluster.agenda, resume);
    if (c->loads)
        waiter_wait_until(waiter, due_ms);
}
#define CARRY_ALARM(f, resume) carry_alarm(c, &(f), resume)

static void index_node(struct carrier *c, void *object)
{
    struct node *node = object, *dir = node->parent;

    if (!node->removed)
        g_hash_table_insert(mount_of(c)->cluster.mirror.cache.nodes, &node->stat.id, node);
    if (dir && !dir->children)
        dir->children = names_new();
    if (dir)
        g_tree_insert(dir->children, node->name, node);
}

static void carry_in_step_zxid(struct carrier *c, struct mirror *m)
{
    uint64_t zxid =
        m->state == MIRROR_IN_STEP ? coord_session_status(m->session)->zxid : m->in_step_zxid;

    CARRY_NUMBER(zxid);
    m->in_step_zxid = zxid;
}

static void index_unborn(struct carrier *c, void *object)
{
    const struct creation *creation = &((struct file *)object)->birth->creation;

    (void)c;
    if (!creation->dir->unborn)
        creation->dir->unborn = names_new();
    g_tree_insert(creation->dir->unborn, (char *)creation->name, object);
}

/* A directory's `unborn` is rebuilt: each new file records whether it is listed there. */
static void carry_unborn(struct carrier *c, struct file *file)
{
    const struct creation *creation = !c->loads && file->birth ? &file->birth->creation : NULL;
    bool is_listed = creation && creation->dir->unborn &&
                     g_tree_lookup(creation->dir->unborn, creation->name) == file;

    CARRY_NUMBER(is_listed);
    if (is_listed)
        carry_repair(c, index_unborn, file);
}

/* A file of the past has its node within its past. */
static void carry_subject(struct carrier *c, struct file *file)
{
    CARRY_POINTER(file->past, past);
    if (file->past)
        file->node = &file->past->node;
    else
        CARRY_POINTER(file->node, node);
}

static void index_past(struct carrier *c, void *object)
{
    struct past *past = object;

    if (past->table)
        g_hash_table_insert(mount_of(c)->pasts, past->key, past->node.files);
}

static void carry_past_node(struct carrier *c, struct past *past)
{
    carry_coord_stat(c, &past->node.stat);
    CARRY_POINTER(past->node.files, file);
    CARRY_POINTER(past->node.value, value);
    carry_repair(c, index_past, past);
}

static void index_inode(struct carrier *c, void *object)
{
    g_hash_table_insert(mount_of(c)->inodes.by_id, &((struct inode *)object)->id, object);
}

static void index_walks(struct carrier *c, void *object)
{
    for (GList *link = ((struct walks *)object)->by_age.head; link; link = link->next)
        g_hash_table_insert(mount_of(c)->walks.by_thread,
                            GINT_TO_POINTER(((struct walk *)link->data)->thread), link->data);
}

static void carry_groups(struct carrier *c, struct coord_caller *caller)
{
    if (c->loads)
        caller->groups = g_new0(uint32_t, caller->group_count);
    for (uint32_t i = 0; i < caller->group_count; i++)
        carry_u32(c, (uint32_t *)&caller->groups[i]);
}

static void index_ephemeral(struct carrier *c, void *object)
{
    g_hash_table_insert(mount_of(c)->ephemerals.by_node, ((struct ephemeral *)object)->node,
                        object);
}

static void carry_mask(struct carrier *c, struct edits *edits)
{
    struct buffer bits = {0};

    if (edits->mask)
        bits = (struct buffer){edits->mask->data, edits->mask->len, edits->mask->len};
    carry_buffer(c, &bits);
    if (c->loads && bits.len > 0)
        edits->mask = g_byte_array_new_take(bits.at, bits.len);
}

static void carry_opening_of(struct carrier *c, struct lock *lock)
{
    struct handle *handle =
        lock->opening ? CONTAINER_OF(lock->opening, struct handle, opening) : NULL;

    CARRY_POINTER(handle, handle);
    lock->opening = handle ? &handle->opening : NULL;
}

static void index_ask(struct carrier *c, void *object)
{
    g_hash_table_insert(mount_of(c)->locks.asks, &((struct ask *)object)->token, object);
}

static void renew_for_lock(struct carrier *c, void *lock)
{
    (void)lock;
    coord_session_renew_often(mount_of(c)->cluster.session, true);
}

static void index_handle(struct carrier *c, void *object)
{
    struct handle *handle = object;
    GHashTable *accounts = mount_of(c)->handles.accounts;
    void *user = GUINT_TO_POINTER(handle->uid);
    size_t charged = GPOINTER_TO_SIZE(g_hash_table_lookup(accounts, user)) + handle->charged_bytes;

    g_hash_table_insert(handle->table->by_id, &handle->opening.id, handle);
    g_hash_table_insert(accounts, user, GSIZE_TO_POINTER(charged));
}

static void carry_status_text(struct carrier *c, struct status *status)
{
    g_autofree char *text = c->loads ? NULL : g_strdup(status->text->str);

    CARRY_TEXT(text);
    if (c->loads)
        status->text = g_string_new(text);
}

static void gather_names(struct carrier *c, void *object)
{
    struct listing_page *page = object;
    g_autofree char *cursor = (char *)page->cursor;

    (void)c;
    page->names = g_string_chunk_new(COORD_NAME_BYTES_MAX);
    page->cursor = cursor ? g_string_chunk_insert(page->names, cursor) : NULL;
    for (unsigned i = 0; i < page->entries->len; i++) {
        struct listed *entry = &g_array_index(page->entries, struct listed, i);
        g_autofree char *loaded = (char *)entry->name;
        entry->name = g_string_chunk_insert(page->names, loaded);
    }
}

static void index_site(struct carrier *c, void *object)
{
    struct site *site = object;
    struct file *dir = g_steal_pointer(&site->dir);
    g_autofree char *name = site->name;

    site_set(&mount_of(c)->replays, site, dir, name);
    file_unref(dir);
}

static void index_echo(struct carrier *c, void *object)
{
    struct replay *replay = object;

    if (replay->echo_inode != 0)
        g_hash_table_insert(mount_of(c)->replays.echoes, &replay->echo_key, replay);
}

/* F(field, HOW) carries a field by CARRY_HOW of carrier.h. A FRESH field is not carried. */
// clang-format off
#define STAT(F) F(id, NUMBER) F(parent, NUMBER) F(czxid, NUMBER) F(mzxid, NUMBER) F(pzxid, NUMBER) \
    F(rewrite_zxid, NUMBER) F(owner, NUMBER) F(ttl_ms, NUMBER) F(birth_ns, NUMBER) \
    F(atime_ns, NUMBER) F(mtime_ns, NUMBER) F(ctime_ns, NUMBER) F(version, NUMBER) \
    F(cversion, NUMBER) F(size, NUMBER) F(children, NUMBER) F(subdirectories, NUMBER) \
    F(uid, NUMBER) F(gid, NUMBER) F(mode, NUMBER) F(kind, NUMBER) F(life, NUMBER) \
    F(in_zk_subtree, NUMBER)
CARRIER(coord_stat, STAT)

#define VALUE(F) F(refs, NUMBER) F(bytes, PART, buffer) F(mzxid, NUMBER) F(rewrite_zxid, NUMBER) \
    F(mtime_ns, NUMBER)
CARRIER(value, VALUE)

#define NODE(F) F(stat, PART, coord_stat) F(parent, POINTER, node) F(name, TEXT) \
    F(children, REPAIR, index_node) F(value, POINTER, value) F(uses, NUMBER) F(listing, NUMBER) \
    F(removed, NUMBER) F(subscribed, NUMBER) F(error, NUMBER) F(query, FRESH) F(seen_at, NUMBER) \
    F(listed_at, NUMBER) F(before, FRESH) F(files, POINTER, file) F(note, NUMBER)
CARRIER(node, NODE)

#define CACHE(F) F(nodes, VALUES, node) F(root, FRESH) F(hooks, FRESH) F(batch, FRESH) \
    F(listings_begun, NUMBER) F(nodes_freed, FRESH) F(doubts_ids, NUMBER)
CARRIER(cache, CACHE)

#define MIRROR(F) F(cache, PART, cache) F(session, FRESH) F(changed, FRESH) F(context, FRESH) \
    F(state, FRESH) F(in_step_zxid, BY, carry_in_step_zxid) F(queries, FRESH) F(set_aside, FRESH) \
    F(root_path, FRESH) F(root_query, FRESH) F(lacks_root, NUMBER)
CARRIER(mirror, MIRROR)

#define CLUSTER(F) F(host, FRESH) F(agenda, FRESH) F(session, FRESH) F(mirror, PART, mirror) \
    F(fresh_until_ms, NUMBER) F(awaited_until_ms, NUMBER) F(is_stopped, FRESH) \
    F(is_revoked, NUMBER) F(news, FRESH)
CARRIER(cluster, CLUSTER)

static void carry_node_pointer(struct carrier *c, void *pointer)
{
    CARRY_POINTER(*(struct node **)pointer, node);
}

#define FILE_FIELDS(F) F(cluster, ANCHOR) F(node, BY, carry_subject) F(next, POINTER, file) \
    F(role, NUMBER) F(boxes, NUMBER) F(refs, NUMBER) F(past, FRESH) \
    F(read_ahead, ARRAY, struct node *, node_pointer) F(inodes, QUEUE, inode, link) \
    F(common, POINTER, inode) F(last_found, POINTER, inode) F(birth, POINTER, birth) \
    F(unborn, BY, carry_unborn) F(locks, QUEUE, lock, file_link) F(was_locked, NUMBER) \
    F(was_glimpsed, NUMBER) F(was_unlinked, NUMBER) F(replays, QUEUE, replay, file_link) \
    F(untold_removals, NUMBER) F(is_on_stage, FRESH) F(reparented_ms, NUMBER)
CARRIER(file, FILE_FIELDS)

#define PAST(F) F(node, BY, carry_past_node) F(kind, NUMBER) F(zxid, NUMBER) F(path, TEXT) \
    F(table, ANCHOR) F(key, TEXT)
CARRIER(past, PAST)

#define VERSION(F) F(mzxid, NUMBER) F(rewrite_zxid, NUMBER) F(size, NUMBER) F(mtime_ns, NUMBER)
CARRIER(version, VERSION)

#define INODE(F) F(table, ANCHOR) F(id, NUMBER) F(file, POINTER, file) \
    F(link, REPAIR, index_inode) F(lookups, NUMBER) F(refs, NUMBER) F(finder, NUMBER) \
    F(mode, NUMBER) F(uid, NUMBER) F(gid, NUMBER) F(version, PART, version) \
    F(value, POINTER, value) F(pins, NUMBER) F(advance, FRESH) F(advances, NUMBER) \
    F(has_advanced, NUMBER) F(is_uncached, NUMBER) F(may_miss_a_drop, NUMBER) F(was_read, NUMBER) \
    F(note, NUMBER) F(size_at_crash, NUMBER) F(handles, QUEUE, handle, link) F(draft, POINTER, draft)
CARRIER(inode, INODE)

#define INODES(F) F(by_id, VALUES, inode) F(last_id, NUMBER)
CARRIER(inodes, INODES)

#define HOP(F) F(dir, NUMBER) F(node, NUMBER) F(name_hash, NUMBER) F(mode, NUMBER) F(uid, NUMBER) \
    F(gid, NUMBER) F(is_symlink, NUMBER) F(is_from_root, NUMBER) F(at_ms, NUMBER)
CARRIER(hop, HOP)

#define ROUTE(F) F(hops, ARRAY, struct hop, hop)
CARRIER(route, ROUTE)

#define TRAIL(F) F(hops, PART, route) F(wrong_dir, NUMBER) F(synced_ms, NUMBER) \
    F(first_ms, NUMBER) F(last_ms, NUMBER)
CARRIER(trail, TRAIL)

#define RETRY(F) F(is_due, NUMBER) F(has_caught_up, NUMBER) F(paths, NUMBER) F(opens, NUMBER) \
    F(needs_bytes, NUMBER) F(only_reads, NUMBER) F(moving_start, NUMBER) F(first_end, NUMBER) \
    F(was_end_false, NUMBER)
CARRIER(retry, RETRY)

#define LAST_LOOKUP(F) F(dir, NUMBER) F(name_hash, NUMBER) F(found, NUMBER) \
    F(is_dead_end, NUMBER) F(is_link, NUMBER) F(is_final, NUMBER) \
    F(found_before, NUMBER) F(at_ms, NUMBER)
CARRIER_OF_TYPE(last_lookup, typeof(((struct walk *)0)->last), LAST_LOOKUP)

#define WALK(F) F(route, PART, route) F(former, PART, route) F(retry, PART, retry) \
    F(own, POINTER, inode) F(trail, PART, trail) F(basis, PART, route) F(has_basis, NUMBER) \
    F(last, PART, last_lookup) F(starts, NUMBER) F(gives_way, FRESH) F(thread, NUMBER) \
    F(link, FRESH)
CARRIER(walk, WALK)

#define WALKS(F) F(by_thread, REPAIR, index_walks) F(by_age, QUEUE, walk, link)
CARRIER(walks, WALKS)

#define RANGE(F) F(start, NUMBER) F(end, NUMBER) F(shared, NUMBER)
CARRIER(range, RANGE)

#define ASK(F) F(lock, POINTER, lock) F(link, REPAIR, index_ask) F(token, NUMBER) \
    F(range, PART, range) F(no_wait, NUMBER) F(unlocks, NUMBER) F(state, NUMBER) F(error, NUMBER) \
    F(fence, NUMBER) F(answered, FRESH) F(call, FRESH) F(is_attended, NUMBER) \
    F(expiry, ALARM, ask_expire)
CARRIER(ask, ASK)

#define LOCK(F) F(locks, ANCHOR) F(file, POINTER, file) F(opening, BY, carry_opening_of) \
    F(link, REPAIR, renew_for_lock) F(file_link, FRESH) F(opening_link, FRESH) F(kind, NUMBER) \
    F(owner, NUMBER) F(node, NUMBER) F(name, NUMBER) F(locker, NUMBER) F(opener, NUMBER) \
    F(shown_holder, NUMBER) F(held, ARRAY, struct range, range) F(fence, NUMBER) \
    F(guard_row, NUMBER) F(is_lost, NUMBER) F(asks, QUEUE, ask, link)
CARRIER(lock, LOCK)

#define LOCKS(F) F(cluster, FRESH) F(lost, FRESH) F(context, FRESH) F(all, QUEUE, lock, link) \
    F(asks, FRESH) F(last_token, NUMBER) F(grants, NUMBER) F(losses, NUMBER) \
    F(stopped_lease_ms, NUMBER)
CARRIER(locks, LOCKS)

#define CREATOR(F) F(kind, NUMBER) F(uid, NUMBER) F(group_count, NUMBER) \
    F(groups, BY, carry_groups) F(identities, FRESH)
CARRIER(coord_caller, CREATOR)

#define CREATION(F) F(dir, POINTER, file) F(name, TEXT) F(boxes, NUMBER) F(is_exclusive, NUMBER) \
    F(mode, NUMBER) F(process, NUMBER) F(creator, PART, coord_caller)
CARRIER(creation, CREATION)

#define BIRTH(F) F(births, ANCHOR) F(creation, PART, creation) F(is_reserved, NUMBER)
CARRIER(birth, BIRTH)

#define BIRTHS(F) F(cluster, FRESH) F(next_id, NUMBER) F(end_id, NUMBER) F(spare_id, NUMBER) \
    F(asking, FRESH) F(session, NUMBER) F(key_zxid, NUMBER) \
    F(vanished, FRESH) F(context, FRESH)
CARRIER(births, BIRTHS)

#define EPHEMERAL(F) F(all, ANCHOR) F(node, POINTER, node) F(dir, POINTER, node) F(name, TEXT) \
    F(session, NUMBER) F(maker, POINTER, inode) F(restoring, REPAIR, index_ephemeral)
CARRIER(ephemeral, EPHEMERAL)

#define EPHEMERALS(F) F(cluster, FRESH) F(by_node, VALUES, ephemeral)
CARRIER(ephemerals, EPHEMERALS)

#define FORK_MARK(F) F(last_pid, NUMBER) F(forks, NUMBER) F(at_ms, NUMBER)
CARRIER(fork_mark, FORK_MARK)

#define EDITS(F) F(kept, NUMBER) F(mask, BY, carry_mask) F(end, NUMBER)
CARRIER(edits, EDITS)

#define TIMES(F) F(flags, NUMBER) F(atime_ns, NUMBER) F(mtime_ns, NUMBER)
CARRIER(times, TIMES)

#define LAST_USER(F) F(thread, NUMBER) F(grants, NUMBER)
CARRIER_OF_TYPE(last_user, typeof(((struct draft *)0)->last_user), LAST_USER)

#define DRAFT(F) F(drafts, ANCHOR) F(inode, POINTER, inode) F(link, FRESH) \
    F(publishing_link, LINK) F(writers, NUMBER) F(is_shown, NUMBER) F(dir, POINTER, node) \
    F(quota_directory, NUMBER) F(boxes, NUMBER) F(final_name, TEXT) F(uid, NUMBER) F(opener, NUMBER) \
    F(users, ARRAY, pid_t, u32) F(opened, PART, fork_mark) F(closes, NUMBER) \
    F(has_killed_user, NUMBER) F(state, NUMBER) F(error, NUMBER) F(value, POINTER, value) \
    F(base_mzxid, NUMBER) F(edits, PART, edits) F(times, PART, times) F(is_written, NUMBER) \
    F(is_appended, NUMBER) F(was_read, NUMBER) F(changes, NUMBER) F(changes_published, NUMBER) \
    F(locks, ARRAY, uint64_t, u64) F(has_lost_lock, NUMBER) F(last_user, PART, last_user) \
    F(audience, NUMBER) F(call, FRESH) F(waiter, ALARM, draft_resume) F(ended, FRESH)
CARRIER(draft, DRAFT)

#define DRAFTS(F) F(cluster, FRESH) F(ephemerals, FRESH) F(locks, FRESH) \
    F(all, QUEUE, draft, link) F(publishing, FRESH) F(moved, FRESH) F(unsent, NUMBER)
CARRIER(drafts, DRAFTS)

#define QUOTA(F) F(cluster, FRESH) F(reported_bytes, NUMBER) F(grown_bytes, NUMBER)
CARRIER(quota, QUOTA)

#define STATUS(F) F(link, LINK) F(poller, NUMBER) F(note, NUMBER) F(changes_seen, NUMBER) \
    F(text, BY, carry_status_text) F(transaction, PART, buffer) F(result, PART, buffer) \
    F(result_read, NUMBER) F(has_stages, NUMBER)
CARRIER(status, STATUS)

#define STATUSES(F) F(open, QUEUE, status, link) F(state, NUMBER) F(session, NUMBER) \
    F(serving, NUMBER) F(changes, NUMBER)
CARRIER(statuses, STATUSES)

#define LISTED(F) F(name, TEXT) F(number, NUMBER) F(type, NUMBER)
CARRIER(listed, LISTED)

#define LISTING_PAGE(F) F(first, NUMBER) F(last, NUMBER) F(entries, ARRAY, struct listed, listed) \
    F(names, REPAIR, gather_names) F(cursor, TEXT)
CARRIER(listing_page, LISTING_PAGE)

#define OPENING(F) F(id, NUMBER) F(thread, NUMBER) F(at_ms, NUMBER) \
    F(locks, QUEUE, lock, opening_link)
CARRIER(opening, OPENING)

#define HANDLE(F) F(table, ANCHOR) F(opening, PART, opening) F(inode, POINTER, inode) \
    F(link, REPAIR, index_handle) F(refs, NUMBER) F(flags, NUMBER) F(uid, NUMBER) \
    F(charged_bytes, NUMBER) F(draft, POINTER, draft) F(own_value, POINTER, value) \
    F(reads_pages, NUMBER) F(was_flushed, NUMBER) F(name_read, NUMBER) \
    F(box, NUMBER) F(box_name, TEXT) F(certainty, NUMBER) F(route, PART, route) \
    F(unconfirmed_link, LINK) F(status, POINTER, status) F(page, POINTER, listing_page)
CARRIER(handle, HANDLE)

#define HANDLES(F) F(cluster, FRESH) F(by_id, VALUES, handle) F(last_id, NUMBER) \
    F(accounts, FRESH) F(unconfirmed, QUEUE, handle, unconfirmed_link)
CARRIER(handles, HANDLES)

#define SITE(F) F(dir, POINTER, file) F(name, TEXT) F(replay, POINTER, replay) \
    F(previous, REPAIR, index_site) F(next, FRESH)
CARRIER(site, SITE)

#define REPLAY(F) F(kind, NUMBER) F(file, POINTER, file) F(victim, POINTER, file) \
    F(from, PART, site) F(to, PART, site) F(written, NUMBER) F(by_proxy, NUMBER) \
    F(echo_inode, NUMBER) F(echo_key, NUMBER) F(attempts, NUMBER) F(link, REPAIR, index_echo) \
    F(file_link, LINK)
CARRIER(replay, REPLAY)

#define REPLAY_QUEUE(F) F(all, QUEUE, replay, link) F(sites, FRESH) F(echoes, FRESH) \
    F(running, FRESH) F(has_reparented, NUMBER) F(reparented_ms, NUMBER)
CARRIER(replay_queue, REPLAY_QUEUE)
// clang-format on

static void withdraw_request(struct carrier *c, void *object)
{
    g_autofree struct request *r = object;

    (void)c;
    if (r->ask)
        ask_leave(r->ask, true);
    walk_free(r->walk);
    handle_unref(r->handle);
    inode_unref(r->inode);
}

/* Carries only a request's references, so that the loader can drop them (H3). */
static void carry_request(struct carrier *c, void *object)
{
    struct request *r = object;

    CARRY_POINTER(r->inode, inode);
    CARRY_POINTER(r->handle, handle);
    CARRY_POINTER(r->walk, walk);
    CARRY_POINTER(r->ask, ask);
}

/* Among the repairs this comes last, when every table is whole again. */
static void withdraw_requests(struct carrier *c, void *mount)
{
    for (GList *link; (link = g_queue_pop_head_link(&((struct mount *)mount)->requests));)
        carry_repair(c, withdraw_request, link->data);
}

static void carry_requests(struct carrier *c, struct mount *m)
{
    CARRY_QUEUE(m->requests, request, link);
    carry_repair(c, withdraw_requests, m);
}

static void carry_kept_node(struct carrier *c, void *slot)
{
    CARRY_POINTER(*(struct node **)slot, node);
}

static void carry_keep(struct carrier *c, struct mount *m)
{
    if (!m->keep)
        return;
    struct keep_legacy legacy = c->loads ? (struct keep_legacy){0} : keep_bequeath(m->keep);

    CARRY_ARRAY(legacy.nodes, struct node *, kept_node);
    CARRY_TEXT(legacy.restored);
    CARRY_NUMBER(legacy.current_ns);
    CARRY_NUMBER(legacy.key_zxid);
    if (!c->loads) {
        g_array_unref(legacy.nodes);
        g_free(legacy.restored);
    } else if (legacy.nodes) {
        keep_inherit(m->keep, legacy);
    }
}

// clang-format off
#define MOUNT(F) F(options, FRESH) F(cluster, PART, cluster) F(inodes, PART, inodes) F(pasts, FRESH) \
    F(walks, PART, walks) F(locks, PART, locks) F(births, PART, births) \
    F(ephemerals, PART, ephemerals) F(drafts, PART, drafts) F(quota, PART, quota) \
    F(handles, PART, handles) F(replays, PART, replay_queue) F(player, FRESH) \
    F(statuses, PART, statuses) F(requests, BY, carry_requests) F(keep, BY, carry_keep) \
    F(root, FRESH) F(is_attached, NUMBER) F(inherited_ids, NUMBER) F(renewal_sent_ms, FRESH) \
    F(lease_end, ALARM, NULL) F(trim, FRESH)
CARRIER(mount, MOUNT)
// clang-format on

void mount_carry(struct carrier *c, struct mount *m)
{
    void *parts[] = {&m->cluster,    &m->inodes, &m->locks,   &m->births,
                     &m->ephemerals, &m->drafts, &m->handles, m->pasts};

    c->context = m;
    if (c->loads) /* The root of a subtree has not got its id yet. */
        g_hash_table_remove_all(m->cluster.mirror.cache.nodes);
    for (size_t i = 0; i < COUNT(parts); i++)
        carry_anchor(c, parts[i], NULL);
    carry_anchor(c, m, carry_mount);
    carry_anchor(c, m->root, carry_inode);
    carry_anchor(c, m->root->file, carry_file);
    carry_anchor(c, m->root->file->node, carry_node);
}
