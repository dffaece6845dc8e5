/* disk.c: server/store/disk.h in memory. A job takes effect when it ends; one that fails, or is
 * overtaken by a crash, takes effect whole or not at all. */
#include "server/tree/records/record.h"
#include "server/zab/batch.h"
#include "tests/sim/oracle.h"

/* A row of the log, or a record of the checkpoint. */
struct row {
    uint64_t key;
    uint8_t table;
    size_t len;
    uint8_t bytes[];
};

static struct row *row_new(uint8_t table, uint64_t key, struct bytes bytes)
{
    struct row *row = g_malloc(sizeof *row + bytes.len);

    *row = (struct row){.key = key, .table = table, .len = bytes.len};
    memcpy(row->bytes, bytes.at, bytes.len);
    return row;
}

static const struct row *row_at(const GPtrArray *rows, unsigned index)
{
    return g_ptr_array_index(rows, index);
}

void disk_init(struct disk *disk, int64_t latency_us)
{
    *disk = (struct disk){
        .rows = g_ptr_array_new_with_free_func(g_free),
        .records = g_ptr_array_new_with_free_func(g_free),
        .latency_us = latency_us,
    };
}

void disk_free(struct disk *disk)
{
    g_ptr_array_unref(disk->rows);
    g_ptr_array_unref(disk->records);
    buffer_free(&disk->meta);
    buffer_free(&disk->staged);
}

void disk_wipe(struct disk *disk)
{
    disk_free(disk);
    disk_init(disk, disk->latency_us);
}

static unsigned count_rows_through(const struct disk *disk, uint64_t zxid)
{
    unsigned count = disk->rows->len;

    while (count > 0 && row_at(disk->rows, count - 1)->key > zxid)
        count--;
    return count;
}

static struct batch *decode_row(const struct disk *disk, unsigned index)
{
    const struct row *row = row_at(disk->rows, index);

    return allocated(batch_decode(bytes_of(row->bytes, row->len)));
}

/* A log that does not lead through the checkpoint is from before a snapshot. */
static bool is_log_current(const struct disk *disk)
{
    unsigned count = count_rows_through(disk, disk->checkpoint_zxid);

    if (count > 0 || disk->rows->len == 0)
        return count > 0 && row_at(disk->rows, count - 1)->key == disk->checkpoint_zxid;
    struct batch *first = decode_row(disk, 0);
    bool follows = first->header.previous == disk->checkpoint_zxid;
    batch_unref(first);
    return follows;
}

static void sum_up(struct disk *disk)
{
    unsigned count = is_log_current(disk) ? disk->rows->len : 0;

    disk->last_zxid = count > 0 ? row_at(disk->rows, count - 1)->key : disk->checkpoint_zxid;
    while (count > 0 && row_at(disk->rows, count - 1)->bytes[0] != BATCH_MEMBERS)
        count--;
    if (count > 0 && row_at(disk->rows, count - 1)->key != disk->members_zxid) {
        struct batch *b = decode_row(disk, count - 1);

        disk->members_zxid = b->header.last;
        INVARIANT(members_decode(batch_body(b), &disk->members) == 0);
        batch_unref(b);
    } else if (count == 0) {
        disk->members_zxid = disk->members.count = 0;
        if (disk->has_checkpoint) /* Its meta is a version, then the members. */
            members_decode(bytes_of(disk->meta.at + 1, disk->meta.len - 1), &disk->members);
    }
}

static void store_log(struct server *server, const struct disk_log_write *write)
{
    struct disk *disk = &server->disk;

    if (write->trim_through)
        g_ptr_array_remove_range(disk->rows, 0, count_rows_through(disk, write->trim_through));
    if (write->truncates) {
        unsigned kept = count_rows_through(disk, write->truncate_after);

        server->host.sim->tallies[TALLY_TRUNCATIONS] += kept > 0 && kept < disk->rows->len;
        g_ptr_array_set_size(disk->rows, (int)kept);
    }
    for (size_t i = 0; i < write->batch_count; i++) {
        const struct disk_batch *batch = &write->batches[i];
        unsigned place = count_rows_through(disk, batch->zxid);

        if (place > 0 && row_at(disk->rows, place - 1)->key == batch->zxid)
            g_ptr_array_remove_index(disk->rows, --place);
        g_ptr_array_insert(disk->rows, (int)place, row_new(0, batch->zxid, batch->bytes));
    }
    if (write->promises)
        disk->promise = write->promise;
    sum_up(disk);
}

static void store_record(struct disk *disk, const struct record *record, struct bytes encoded)
{
    for (unsigned i = 0; i < disk->records->len; i++) {
        const struct row *row = row_at(disk->records, i);

        if (row->key == record->key && row->table == record->table) {
            g_ptr_array_remove_index_fast(disk->records, i);
            break;
        }
    }
    if (!record->deleted)
        g_ptr_array_add(disk->records, row_new(record->table, record->key, encoded));
}

static void store_part(struct server *server, const struct disk_tree_job *job)
{
    struct disk *disk = &server->disk;
    struct sim *sim = server->host.sim;
    struct record record;

    CHECK(sim, job->begins || disk->is_open, "a part of a checkpoint that is not open");
    if (job->begins) {
        disk->staged.len = 0;
        disk->replaces = job->replaces;
    }
    buffer_put(&disk->staged, job->records.at, job->records.len);
    disk->is_open = !job->commits;
    if (!job->commits)
        return;
    if (disk->replaces)
        g_ptr_array_set_size(disk->records, 0);
    struct reader run = reader_of(buffer_bytes(&disk->staged));
    for (struct bytes rest = run.rest; record_decode(&run, &record); rest = run.rest)
        store_record(disk, &record, bytes_of(rest.at, rest.len - run.rest.len));
    CHECK(sim, !run.failed, "a checkpoint has a malformed record");
    disk->has_checkpoint = true;
    disk->checkpoint_zxid = job->zxid;
    disk->meta.len = 0;
    buffer_put(&disk->meta, job->meta.at, job->meta.len);
    sim->tallies[TALLY_CHECKPOINTS]++;
    sum_up(disk);
}

void disk_restore(struct server *server, int64_t wall_ns)
{
    struct oracle *oracle = server->host.sim->oracle;
    struct disk_tree_job job = {.begins = true, .replaces = true, .commits = true};
    struct buffer records = {0}, meta = {0};

    oracle_back_up(oracle, &records);
    job.zxid = oracle_zxid(oracle);
    INVARIANT(zab_restore_position(&job.zxid, &meta, wall_ns, wall_ns) == 0);
    job.records = buffer_bytes(&records);
    job.meta = buffer_bytes(&meta);
    server->host.sim->tallies[TALLY_RESTORES]++;
    disk_wipe(&server->disk);
    store_part(server, &job);
    buffer_free(&records);
    buffer_free(&meta);
}

static bool takes_effect(struct server *server)
{
    struct sim *sim = server->host.sim;

    sim->tallies[TALLY_FAILED_DISK_JOBS] += server->disk.error != 0;
    return server->disk.error == 0 || sim_one_in(sim, 3);
}

static void on_log_done(void *subject, uint64_t unused)
{
    struct server *server = subject;
    const struct disk_log_write *write = g_steal_pointer(&server->disk.log_job);

    (void)unused;
    if (takes_effect(server))
        store_log(server, write);
    server_on_moment(server, write->promises ? MOMENT_VOTE : MOMENT_DISK_STEP);
    server_begin_turn(server);
    zab_log_done(server->core->zab, server->disk.error);
    server_end_turn(server);
}

static void on_tree_done(void *subject, uint64_t unused)
{
    struct server *server = subject;
    const struct disk_tree_job *job = g_steal_pointer(&server->disk.tree_job);

    (void)unused;
    if (takes_effect(server))
        store_part(server, job);
    server->disk.is_open &= server->disk.error == 0;
    server_on_moment(server, server->disk.replaces ? MOMENT_SNAPSHOT : MOMENT_DISK_STEP);
    server_begin_turn(server);
    zab_tree_done(server->core->zab, server->disk.error);
    server_end_turn(server);
}

static void start_job(struct server *server, void (*done)(void *subject, uint64_t unused),
                      int64_t extra_us)
{
    struct sim *sim = server->host.sim;

    sim_after(sim, sim_delay(sim, server->disk.latency_us + extra_us),
              (struct event){.run = done, .subject = server, .host = &server->host});
    server_on_moment(server, MOMENT_DISK_STEP);
}

void disk_write_log(void *context, const struct disk_log_write *write)
{
    struct server *server = context;

    CHECK(server->host.sim, !server->disk.log_job, "two log writes at once");
    server->host.sim->tallies[TALLY_LOG_WRITES]++;
    server->disk.log_job = write;
    start_job(server, on_log_done, 0);
}

void disk_run_tree_job(void *context, const struct disk_tree_job *job)
{
    struct server *server = context;

    CHECK(server->host.sim, !server->disk.tree_job, "two checkpoint parts at once");
    server->disk.tree_job = job;
    start_job(server, on_tree_done, server->disk.checkpoint_extra_us);
}

static bool survives(struct sim *sim)
{
    bool lost = !sim_one_in(sim, 3);

    sim->tallies[TALLY_LOST_DISK_JOBS] += lost;
    return !lost;
}

void disk_crash(struct server *server)
{
    struct disk *disk = &server->disk;

    if (disk->log_job && survives(server->host.sim))
        store_log(server, disk->log_job);
    if (disk->tree_job && survives(server->host.sim))
        store_part(server, disk->tree_job);
    disk->log_job = NULL;
    disk->tree_job = NULL;
    disk->is_open = false;
}

void disk_load(struct server *server)
{
    const struct disk *disk = &server->disk;
    struct core *core = server->core;
    int error = 0;

    for (unsigned i = 0; error == 0 && i < disk->records->len; i++) {
        const struct row *row = row_at(disk->records, i);

        error = tree_load_run(core->replica.tree, bytes_of(row->bytes, row->len));
    }
    if (error == 0 && disk->has_checkpoint)
        error = zab_load_checkpoint(core->zab, disk->checkpoint_zxid, buffer_bytes(&disk->meta));
    for (unsigned i = 0; error == 0 && i < disk->rows->len; i++) {
        const struct row *row = row_at(disk->rows, i);

        error = zab_load_batch(core->zab, bytes_of(row->bytes, row->len));
    }
    server_begin_turn(server);
    CHECK(server->host.sim, error == 0 && core_start(core, disk->promise) == 0,
          "%s cannot start from what it stored", server->host.name);
}

bool disk_holds(const struct disk *disk, uint64_t zxid)
{
    unsigned before = count_rows_through(disk, zxid - 1);

    return disk->checkpoint_zxid >= zxid ||
           (disk->last_zxid >= zxid && before < disk->rows->len &&
            zxid_epoch(row_at(disk->rows, before)->key) == zxid_epoch(zxid));
}

size_t disk_log_bytes(const struct disk *disk)
{
    size_t bytes = 0;

    for (unsigned i = 0; i < disk->rows->len; i++)
        bytes += row_at(disk->rows, i)->len;
    return bytes;
}
