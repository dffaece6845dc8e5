#include "tests/sim/mount/judge.h"

enum { CELL_INDEX_BITS = 8 };

struct unlinking {
    const struct client *client;
    struct spot spot;
    int64_t until_us;
};

static struct {
    struct sim *sim;
    struct annals annals;
    GPtrArray *works; /* By id. */
    GArray *unlinkings;
    GHashTable *makers; /* The client that had each file before it was published, by node. */
    uint64_t paths_changed_zxid;
} judge;

static struct work *work_at(unsigned id)
{
    CHECK(judge.sim, id < judge.works->len, "a file has bytes that nobody wrote");
    return judge.works->pdata[id];
}

static uint64_t now(void)
{
    return oracle_zxid(judge.sim->oracle);
}

static bool exists(uint64_t node)
{
    return annals_had(&judge.annals, now(), NULL, node);
}

static bool has_existed(uint64_t node)
{
    return annals_had(&judge.annals, 0, NULL, node);
}

static bool is_new(const struct open_file *file)
{
    return annals_birth(&judge.annals, file->node) > file->since;
}

static bool is_result_of(const struct work *work, const struct cells *old, const struct cells *new)
{
    struct cells expected = *old;

    if (work->kind == WORK_REWRITE)
        expected.count = 0;
    cells_put(&expected, work->kind == WORK_APPEND ? old->count : work->offset,
              cells_bytes(&work->cells));
    return cells_equal(new, &expected);
}

static void check_publication(struct work *work, const struct node_record *node,
                              const struct cells *old, const struct cells *new)
{
    struct sim *sim = judge.sim;

    sim_trace(sim, "work %u is published in node %" PRIu64, work->id, node->id);
    CHECK(sim, !work->is_published, "work %u was published twice, or brought back", work->id);
    CHECK(sim, !work->is_cancelled, "work %u was published although its writer was killed",
          work->id);
    CHECK(sim, !work->is_open || work->kind == WORK_APPEND || work->holds_lock,
          "work %u was published before its last close", work->id);
    CHECK(sim, is_result_of(work, old, new), "work %u was not published as it was written",
          work->id);
    CHECK(sim,
          node->id == work->node ||
              (work->is_new && annals_had(&judge.annals, work->since, &work->spot, node->id)),
          "work %u went to another file than was opened", work->id);
    CHECK(sim,
          !work->has_read || work->may_be_late || work->may_be_lost ||
              cells_equal(old, &work->base),
          "work %u has edited a version that it had not read", work->id);
    CHECK(sim,
          work->lock_session == 0 || tree_session(oracle_tree(sim->oracle), work->lock_session),
          "work %u was published after its lock was lost", work->id);
    work->is_published = true;
    sim->tallies[work->kind == WORK_APPEND ? TALLY_APPENDS : TALLY_PUBLICATIONS]++;
}

static void on_change(const struct tree_change *change)
{
    const struct node_record *node = change->node;
    struct cells old = *annals_content(&judge.annals, node->id);

    sim_trace(judge.sim, "commit: event %u for node %" PRIu64 ", %.*s in %" PRIu64 ", %zu bytes",
              change->event.kind, node->id, (int)node->name.len, node->name.at, node->parent,
              node->data.len);
    annals_add(&judge.annals, change);
    if (change->event.kind > COORD_APPENDED)
        judge.paths_changed_zxid = change->event.zxid;
    const struct cells *new = annals_content(&judge.annals, node->id);
    for (size_t i = 0; i < new->count; i++) {
        if (new->at[i] != 0 && (i >= old.count || new->at[i] != old.at[i])) {
            check_publication(work_at(new->at[i] >> CELL_INDEX_BITS), node, &old, new);
            return;
        }
    }
    CHECK(judge.sim, cells_equal(&old, new), "node %" PRIu64 " has lost bytes to no writer",
          node->id);
}

void judge_begin(struct sim *sim)
{
    judge.sim = sim;
    judge.paths_changed_zxid = 0;
    judge.works = g_ptr_array_new_with_free_func(g_free);
    judge.unlinkings = g_array_new(false, false, sizeof(struct unlinking));
    judge.makers = g_hash_table_new(NULL, NULL);
    annals_init(&judge.annals);
    oracle_delegate(sim->oracle, on_change);
}

void judge_end(void)
{
    g_ptr_array_unref(judge.works);
    g_array_unref(judge.unlinkings);
    g_hash_table_unref(judge.makers);
    annals_destroy(&judge.annals);
}

const struct annals *judge_annals(void)
{
    return &judge.annals;
}

/* A new file that has not been published is in no history, so only its place can be judged. */
static bool was_named(uint64_t since, struct path path, const struct spot *spot, uint64_t node)
{
    return annals_led_to(&judge.annals, since, path, true, spot) &&
           (annals_had(&judge.annals, since, spot, node) || !has_existed(node));
}

static void check_named(const struct process *p, bool holds, struct path path)
{
    CHECK(judge.sim, holds || p->is_helper, "%d acted on what %s/%s did not name during the call",
          p->pid, path.dir ? path.dir : "", path.name);
}

void judge_open(struct process *p, struct open_file *file, uint64_t since, struct path path,
                const struct spot *spot)
{
    bool may_trail = file->flags == O_RDONLY && !p->client->options.fresh_reads;

    file->opener = p->pid;
    file->since = since;
    file->spot = *spot;
    file->node = file->vnode->number;
    file->path = path;
    if (annals_birth(&judge.annals, file->node) > now())
        g_hash_table_insert(judge.makers, GSIZE_TO_POINTER(file->node), p->client);
    if (!may_trail)
        judge_subject(p, since, path, spot, file->node);
}

void judge_subject(struct process *p, uint64_t since, struct path path, const struct spot *spot,
                   uint64_t node)
{
    check_named(p, p->is_helper || was_named(since, path, spot, node), path);
}

void judge_arrival(struct process *p, uint64_t since, struct path path, const struct spot *spot)
{
    if (p->is_helper)
        return;
    check_named(p,
                annals_led_to(&judge.annals, since, path, false, spot) &&
                    annals_gave(&judge.annals, since, spot, 0),
                path);
    judge.sim->tallies[TALLY_WRITES]++;
}

static bool is_new_at(const struct work *work, const struct client *c, const struct spot *spot)
{
    return work->is_new && work->client == c && spots_equal(&work->spot, spot);
}

void judge_departure(struct process *p, uint64_t since, struct path path, const struct spot *spot,
                     uint64_t node)
{
    if (p->is_helper)
        return;
    bool has_gone = annals_took(&judge.annals, since, spot, 0) || !has_existed(node);
    for (unsigned i = 0; !has_gone && i < judge.works->len; i++)
        has_gone = is_new_at(work_at(i), p->client, spot) && !has_existed(work_at(i)->node);
    check_named(p, has_gone && annals_led_to(&judge.annals, since, path, false, spot), path);
    judge.sim->tallies[TALLY_NAME_CHANGES]++;
}

/* That takes a change to a name or a mode during the call, or a new file whose creator fails. */
void judge_staleness(struct process *p, uint64_t since)
{
    bool has_cause = p->is_helper || judge.paths_changed_zxid > since;

    for (unsigned i = 0; !has_cause && i < judge.works->len; i++)
        has_cause = work_at(i)->client == p->client && work_at(i)->may_be_lost &&
                    !has_existed(work_at(i)->node);
    CHECK(judge.sim, has_cause, "%d got ESTALE although no path had changed", p->pid);
}

/* The servers never hear of a new file that its own host removes before it is published. */
void judge_unlinking(struct process *p, const struct spot *spot)
{
    struct unlinking unlinking = {p->client, *spot, INT64_MAX};

    if (p->is_helper)
        return;
    for (unsigned i = 0; i < judge.works->len; i++)
        work_at(i)->was_unlinked |= is_new_at(work_at(i), p->client, spot);
    p->unlinking = g_array_append_val(judge.unlinkings, unlinking)->len - 1;
}

void judge_unlinked(struct process *p)
{
    if (!p->is_helper)
        g_array_index(judge.unlinkings, struct unlinking, p->unlinking).until_us =
            judge.sim->now_us;
}

struct work *judge_new_work(struct process *p, enum work_kind kind)
{
    struct work *work = g_new(struct work, 1);

    *work = (struct work){
        .id = judge.works->len, .kind = kind, .client = p->client, .began_us = judge.sim->now_us};
    for (int fd = 0; fd < DESCRIPTORS_MAX; fd++) {
        if (p->files[fd] && p->files[fd]->holding.is_held) {
            work->lock_handle = p->files[fd]->handle;
            work->lock_session = p->files[fd]->holding.session;
            work->was_under_lock = true;
        }
    }
    g_ptr_array_add(judge.works, work);
    return work;
}

bool judge_follows_own_rewrite(const struct work *work)
{
    for (unsigned i = 0; i < work->id; i++) {
        const struct work *other = work_at(i);

        if (other->kind == WORK_REWRITE && !other->is_published && other->client == work->client &&
            other->opener == work->opener &&
            (other->node == work->node || other->is_new || work->is_new))
            return true;
    }
    return false;
}

void judge_attach(struct work *work, struct open_file *file)
{
    sim_trace(judge.sim, "%d does work %u, of kind %u", file->opener, work->id, work->kind);
    file->work = work;
    work->opener = file->opener;
    work->since = file->since;
    work->inode = file->vnode->id;
    work->node = file->node;
    work->spot = file->spot;
    work->is_new = is_new(file);
    work->is_open = true;
    for (unsigned i = 0; work->is_new && i < judge.unlinkings->len; i++) {
        const struct unlinking *other = &g_array_index(judge.unlinkings, struct unlinking, i);

        work->was_unlinked |=
            other->until_us >= work->began_us && is_new_at(work, other->client, &other->spot);
    }
}

struct bytes judge_more_cells(struct work *work, size_t count)
{
    uint32_t *first = work->cells.at + work->cells.count;

    for (size_t i = 0; i < count; i++)
        first[i] = work->id << CELL_INDEX_BITS | (uint32_t)++work->cells.count;
    return bytes_of(first, count * CELL_BYTES);
}

/* As on a disk, the bytes of a removed file go nowhere. */
static bool has_lost_its_file(const struct work *work)
{
    return work->was_unlinked ||
           (work->is_new && annals_took(&judge.annals, work->since, &work->spot, 0)) ||
           (has_existed(work->node) && !exists(work->node));
}

void judge_success(const struct work *work)
{
    CHECK(judge.sim,
          work->is_published || work->cells.count == 0 || work->is_cancelled || work->may_be_lost ||
              has_lost_its_file(work),
          "work %u has succeeded, but is not published", work->id);
}

/* What a holder's children go on writing after a proper unlock is under no lock. */
void judge_unlocking(struct process *p, struct open_file *file)
{
    const struct guard_row *row = guard_model_row(p->client, file->handle);

    file->holding.is_held = false;
    for (unsigned i = 0; row && !row->is_lost && i < judge.works->len; i++) {
        struct work *work = work_at(i);

        if (work->client == p->client && work->lock_handle == file->handle &&
            (work->is_open || work->may_be_late))
            work->lock_session = 0;
    }
}

void judge_closing(struct process *p, struct open_file *file)
{
    struct work *work = file->work;

    if (file->holding.is_held &&
        (file->holding.is_flock ? file->descriptors == 0 : p->pid == file->opener))
        judge_unlocking(p, file);
    if (!work)
        return;
    work->is_open = file->descriptors > 0;
    if (p->dies_of_signal && p->pid == file->opener && work->kind != WORK_APPEND) {
        work->is_cancelled = !work->holds_lock;
        work->may_be_lost = true;
        judge.sim->tallies[TALLY_KILLED_WRITERS]++;
    }
}

void judge_outcome(struct process *p, struct work *work, int error)
{
    CHECK(judge.sim,
          error == 0 || p->signal == SIGNAL_ENDING || work->may_be_lost ||
              (error == -ESTALE && work->has_read) ||
              ((error == -ENOLCK || error == -EHOSTDOWN) && work->was_under_lock) ||
              ((error == -ENOENT || error == -EEXIST) && work->is_new),
          "work %u has failed: %s", work->id, strerror(-error));
    work->may_be_lost |= error != 0;
}

void judge_closed(struct process *p, struct open_file *file, int error)
{
    if (!file->work)
        return;
    judge_outcome(p, file->work, error);
    if (file->descriptors + file->closes == 0 && !file->work->may_be_late)
        judge_success(file->work);
}

void judge_unsure_search(struct client *c, uint64_t inode)
{
    for (unsigned i = 0; i < judge.works->len; i++)
        work_at(i)->may_be_late |= work_at(i)->client == c && work_at(i)->inode == inode;
}

/* Nobody is left to tell of a late publication's failure, so its bytes are kept instead. */
void judge_unsent(struct bytes bytes)
{
    struct cells cells = {0};

    cells_put(&cells, 0, bytes);
    for (size_t i = 0; i < cells.count; i++) {
        struct work *work = work_at(cells.at[i] >> CELL_INDEX_BITS);

        work->may_be_lost |= work->may_be_late && (work->was_under_lock || work->is_new);
    }
}

void judge_crash(struct client *c)
{
    for (unsigned i = 0; i < judge.works->len; i++)
        work_at(i)->may_be_lost |= work_at(i)->client == c;
}

void judge_end_of_mount(struct client *c)
{
    for (unsigned i = 0; i < judge.works->len; i++)
        if (work_at(i)->client == c)
            judge_success(work_at(i));
}

static bool is_working(const struct process *p)
{
    return p->pid != 0 && !p->is_exiting && p->signal != SIGNAL_ENDING &&
           !guard_model_is_late(p->client);
}

/* Other holders may be writing the bytes outside a range. */
static void check_present(const struct process *p, const struct holding *holding,
                          const struct cells *cells)
{
    const struct cells *present = annals_content(&judge.annals, holding->node);
    size_t first = holding->range.start / CELL_BYTES, last = holding->range.end / CELL_BYTES;

    for (size_t i = first; i <= last && i < MAX(cells->count, present->count); i++)
        CHECK(judge.sim,
              (i < cells->count ? cells->at[i] : 0) == (i < present->count ? present->at[i] : 0),
              "%d holds a lock, and has not read what its predecessor wrote", p->pid);
}

void judge_read(struct process *p, const struct open_file *file, const struct cells *cells,
                size_t size)
{
    uint64_t node = file->holding.is_held ? file->holding.node : file->node;
    uint64_t since = p->client->options.fresh_reads ? file->since : 0;
    struct cells start = *cells;

    /* Its writers see a new file as empty before it is published. */
    if (is_new(file) && cells->count == 0 && file->flags != O_RDONLY &&
        !(file->holding.is_held && has_existed(node)))
        return;
    start.count = MIN(size, cells->count);
    CHECK(judge.sim, annals_held(&judge.annals, since, node, cells),
          "%d has read %zu cells that were no version of node %" PRIu64, p->pid, cells->count,
          node);
    CHECK(judge.sim, size <= cells->count && annals_held(&judge.annals, 0, node, &start),
          "%d has read %zu cells of a file whose size was %zu", p->pid, cells->count, size);
    if (file->holding.is_held && is_working(p) && exists(node))
        check_present(p, &file->holding, cells);
    judge.sim->tallies[TALLY_READS]++;
    judge.sim->tallies[TALLY_OUTDATED_READS] += !annals_held(&judge.annals, now(), node, cells);
}

/* On its own host a new file is empty at first, and a read may trail its publication. */
void judge_stat(struct process *p, uint64_t since, uint64_t node, size_t size)
{
    bool may_trail = !p->client->options.fresh_reads &&
                     g_hash_table_lookup(judge.makers, GSIZE_TO_POINTER(node)) == p->client;
    bool is_unpublished = size == 0 && (annals_birth(&judge.annals, node) > since || may_trail);

    CHECK(judge.sim,
          is_unpublished || annals_had_size(&judge.annals,
                                            p->client->options.fresh_reads ? since : 0, node, size),
          "%d was shown a size of %zu, which node %" PRIu64 " did not have", p->pid, size, node);
}

static bool conflicts(const struct holding *a, const struct holding *b)
{
    return a != b && a->is_held && a->node == b->node && a->is_flock == b->is_flock &&
           ranges_overlap(a->range, b->range) && !(a->range.shared && b->range.shared);
}

static void check_alone(const struct process *p, const struct holding *holding,
                        const struct client *c)
{
    for (const struct process *other = c->processes; other < c->processes + PROCESSES_MAX; other++)
        for (int fd = 0; is_working(other) && fd < DESCRIPTORS_MAX; fd++)
            CHECK(judge.sim, !other->files[fd] || !conflicts(&other->files[fd]->holding, holding),
                  "%d on %s and %d on %s hold one lock", p->pid, p->client->host.name, other->pid,
                  c->host.name);
}

void judge_grant(struct process *p, struct open_file *file, bool is_flock, struct range range)
{
    const struct guard_row *row = guard_model_row(p->client, file->handle);

    CHECK(judge.sim, row, "%d has a lock that the guard does not know", p->pid);
    CHECK(judge.sim, was_named(file->since, file->path, &file->spot, file->node),
          "%d has locked a file that its path did not name", p->pid);
    CHECK(judge.sim, has_existed(row->node) || (file->work && file->work->was_unlinked),
          "%d has locked a file that was never created", p->pid);
    file->holding = (struct holding){true, is_flock, range, row->node, row->session};
    for (unsigned i = 0; is_working(p) && i < judge.sim->options.clients; i++)
        check_alone(p, &file->holding, judge.sim->clients[i]);
    judge.sim->tallies[is_flock ? TALLY_GRANTS : TALLY_RANGE_GRANTS]++;
}

void judge_error(struct process *p, const char *call, int error, const int *allowed)
{
    if (error >= 0 || error == -EHOSTDOWN || error == -ETIMEDOUT || p->signal == SIGNAL_ENDING)
        return;
    while (*allowed != 0 && *allowed != -error)
        allowed++;
    CHECK(judge.sim, *allowed != 0, "%s by %d failed: %s", call, p->pid, strerror(-error));
}
