/* The stores keep disk.h's promises when each of SQLite's writes and syncs fails in turn, and never
 * read damage back as data. A script of jobs runs against them, and against a model. */
#include "lib/base.h"
#include "lib/text.h"
#include "server/store/directory.h"
#include "server/store/log_store.h"
#include "server/store/tree_store.h"
#include "tests/unit/faulty_vfs.h"

#include <fcntl.h>
#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

enum { SERVER_ID = 7, KEYS = 10, VALUE_BYTES = 1500, FILE_BYTES_MAX = 768 << 10 };

/* Rows are keys that hold VALUE_BYTES times one letter; a space is no row. */
struct model {
    char log[KEYS + 1], tree[KEYS + 1];
    uint64_t epoch, checkpoint;
};

/* In `rows`, a letter stores that row, and a dash deletes it from the tree. */
static const struct step {
    bool is_checkpoint, replaces;
    const char *rows;
    uint32_t trim_through, truncate_after, epoch;
} script[] = {
    {.rows = " ab", .epoch = 1},
    {.is_checkpoint = true, .rows = " ABC"},
    {.rows = "   cde"},
    {.rows = "    D", .truncate_after = 3, .epoch = 2},
    {.is_checkpoint = true, .rows = " -X  EFG"},
    {.rows = "     fg", .trim_through = 2},
    {.is_checkpoint = true, .replaces = true, .rows = "  H     IJ"},
    {.rows = "", .trim_through = 6, .epoch = 3},
    {.rows = "        hi"},
};

static const struct model empty = {.log = "          ", .tree = "          "};

static char *directory;
static struct log_store log_store;
static struct tree_store tree_store;

static struct model after(struct model m, const struct step *step)
{
    char *rows = step->is_checkpoint ? m.tree : m.log;

    for (uint32_t key = 1; key < KEYS; key++) {
        if (step->replaces || key <= step->trim_through ||
            (step->truncate_after && key > step->truncate_after))
            rows[key] = ' ';
        if (key < strlen(step->rows) && step->rows[key] != ' ')
            rows[key] = step->rows[key] == '-' ? ' ' : step->rows[key];
    }
    m.epoch = step->epoch ? step->epoch : m.epoch;
    m.checkpoint = step->is_checkpoint ? (uint64_t)(step - script) : m.checkpoint;
    return m;
}

static bool is_equal(const struct model *a, const struct model *b)
{
    return strcmp(a->log, b->log) == 0 && strcmp(a->tree, b->tree) == 0 && a->epoch == b->epoch &&
           a->checkpoint == b->checkpoint;
}

static struct bytes value_of(const struct step *step, size_t key)
{
    static uint8_t values[KEYS][VALUE_BYTES];

    memset(values[key], step->rows[key], VALUE_BYTES);
    values[key][0] = (uint8_t)key;
    return bytes_of(values[key], VALUE_BYTES);
}

static int write_log(const struct step *step)
{
    struct disk_batch batches[KEYS];
    struct disk_log_write write = {
        .trim_through = step->trim_through,
        .truncates = step->truncate_after != 0,
        .truncate_after = step->truncate_after,
        .batches = batches,
        .promises = step->epoch != 0,
        .promise = {.epoch = step->epoch},
    };

    for (size_t key = 0; step->rows[key]; key++) {
        if (step->rows[key] != ' ')
            batches[write.batch_count++] = (struct disk_batch){key, value_of(step, key)};
    }
    return log_store_write(&log_store, &write);
}

/* One part for each row. */
static int write_checkpoint(const struct step *step)
{
    int error = 0;

    for (size_t key = 0; error == 0 && step->rows[key]; key++) {
        struct record record = {.table = RECORD_SETTING, .deleted = step->rows[key] == '-'};
        struct buffer run = {0};

        record.setting = (struct setting_record){.setting = key, .value = value_of(step, key)};
        if (step->rows[key] != ' ')
            record_encode(&run, &record);
        if (step->rows[key] == 'X') /* So that the faults also meet a file that gains columns. */
            record_encode(&run,
                          &(struct record){RECORD_COUNTERS, .counters = {.one = 1, .rules = 2}});
        error = tree_store_write(&tree_store, &(struct disk_tree_job){
                                                  .begins = key == 0,
                                                  .replaces = step->replaces,
                                                  .records = buffer_bytes(&run),
                                                  .commits = !step->rows[key + 1],
                                                  .zxid = (uint64_t)(step - script),
                                                  .meta = bytes_of_text("meta"),
                                              });
        buffer_free(&run);
    }
    return error;
}

static int perform(const struct step *step)
{
    return step->is_checkpoint ? write_checkpoint(step) : write_log(step);
}

static void note_row(char *rows, struct bytes value)
{
    assert_int_equal(value.len, VALUE_BYTES);
    assert_in_range(value.at[0], 1, KEYS - 1);
    assert_memory_equal(value.at + 1, value.at + 2, VALUE_BYTES - 2);
    rows[value.at[0]] = (char)value.at[1];
}

static int note_batch(void *model, struct bytes batch)
{
    note_row(((struct model *)model)->log, batch);
    return 0;
}

static int note_record(void *model, struct bytes run)
{
    struct reader reader = reader_of(run);
    struct record record;

    assert_true(record_decode(&reader, &record));
    if (record.table == RECORD_SETTING)
        note_row(((struct model *)model)->tree, record.setting.value);
    return 0;
}

static int note_position(void *model, uint64_t zxid, struct bytes meta)
{
    assert_true(bytes_equal(meta, bytes_of_text("meta")));
    ((struct model *)model)->checkpoint = zxid;
    return 0;
}

static int start(struct model *found)
{
    g_autofree char *path = text_format("%s/" TREE_STORE_FILE, directory);
    struct tree_store_reader reader = {found, note_record, note_position};
    struct disk_promise promise = {0};
    int error = tree_store_open(&tree_store, path, TREE_STORE_CHECKPOINTS);

    *found = empty;
    error = error ? error : tree_store_load(&tree_store, &reader);
    error = error ? error : log_store_open(&log_store, directory, SERVER_ID);
    error = error ? error : log_store_load(&log_store, note_batch, found, &promise);
    found->epoch = promise.epoch;
    return error;
}

static void stop(void)
{
    log_store_close(&log_store);
    tree_store_close(&tree_store);
}

/* Ends the process, as far as the files can tell. */
static void crash(void)
{
    sqlite3_db_config(tree_store.db.sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true, NULL);
    sqlite3_db_config(log_store.db.sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true, NULL);
    stop();
}

static int wipe(void **unused)
{
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);

    (void)unused;
    faulty_vfs_arm(FAULT_IO, 0);
    for (const char *name; (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(directory, name, NULL);

        unlink(path);
    }
    return 0;
}

static struct model perform_script(struct model model)
{
    for (const struct step *step = script; step < script + COUNT(script); step++) {
        assert_int_equal(perform(step), 0);
        model = after(model, step);
    }
    return model;
}

static void assert_holds(const struct model *wanted)
{
    struct model found;

    assert_int_equal(start(&found), 0);
    assert_string_equal(found.log, wanted->log);
    assert_string_equal(found.tree, wanted->tree);
    assert_true(is_equal(&found, wanted));
}

/* Returns the number of steps that succeeded. After a passing fault, the job is repeated. */
static size_t run_into_fault(enum fault fault, struct model *model)
{
    int error = start(model);

    if (error != 0 && fault < FAULT_KILL) {
        stop();
        error = start(model);
        assert_int_equal(error, 0);
    }
    for (size_t done = 0; error == 0 && done < COUNT(script); done++) {
        error = perform(&script[done]);
        if (error != 0 && fault >= FAULT_KILL)
            return done;
        if (error != 0) {
            assert_int_equal(error, fault == FAULT_FULL ? -ENOSPC : -EIO);
            assert_int_equal(error = perform(&script[done]), 0);
        }
        *model = after(*model, &script[done]);
    }
    return error == 0 ? COUNT(script) : 0;
}

static bool survives(enum fault fault, unsigned nth)
{
    struct model acknowledged, found;

    wipe(NULL);
    faulty_vfs_arm(fault, nth);
    size_t done = run_into_fault(fault, &acknowledged);
    stop(); /* Which checkpoints, and so may meet the fault too. */
    bool has_struck = faulty_vfs_has_struck();
    faulty_vfs_arm(fault, 0);
    if (fault != FAULT_KILL)
        faulty_vfs_cut_power(directory, fault == FAULT_TORN_CUT);

    struct model attempted =
        done < COUNT(script) ? after(acknowledged, &script[done]) : acknowledged;
    if (start(&found) != 0 || !(is_equal(&found, &acknowledged) || is_equal(&found, &attempted)))
        fail_msg("fault %d at call %u, step %zu: log '%s', tree '%s' %s %s", fault, nth, done,
                 found.log, found.tree, log_store.db.trouble, tree_store.db.trouble);
    stop();
    return has_struck;
}

static void each_call_fails_in_turn(void **fault)
{
    unsigned nth = 1;

    while (survives(*(enum fault *)*fault, nth))
        nth++;
    assert_true(nth > 5 * COUNT(script));
}

static void flip_byte(const char *name, off_t offset)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    int fd = open(path, O_RDWR);
    uint8_t byte;

    assert_int_equal(pread(fd, &byte, 1, offset), 1);
    assert_int_equal(pwrite(fd, &(uint8_t){byte ^ 0x10}, 1, offset), 1);
    close(fd);
}

static off_t offset_of(const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(directory, name, NULL), *bytes = NULL;
    size_t len;

    assert_true(g_file_get_contents(path, &bytes, &len, NULL));
    const char *at = memmem(bytes, len, text, strlen(text));
    assert_non_null(at);
    return at - bytes;
}

static void a_changed_byte_is_damage(void **unused)
{
    const char *cases[][2] = {{LOG_STORE_FILE, "iiii"},
                              {LOG_STORE_FILE, "SQLite format"},
                              {LOG_STORE_FILE, "CREATE"},
                              {TREE_STORE_FILE, "JJJJ"}};
    struct model found;

    for (size_t i = 0; i < COUNT(cases); i++) {
        wipe(unused);
        assert_int_equal(start(&found), 0);
        perform_script(found);
        stop();
        if (strcmp(cases[i][0], LOG_STORE_FILE) == 0) {
            g_autofree char *wal = text_format("%s/" LOG_STORE_FILE "-wal", directory);

            unlink(wal); /* It would mend the file. */
        }
        flip_byte(cases[i][0], offset_of(cases[i][0], cases[i][1]));
        assert_int_equal(start(&found), -EBADMSG);
        stop();
    }
}

static void commits_lost_to_a_damaged_wal_are_noticed(void **unused)
{
    struct model found;

    (void)unused;
    assert_int_equal(start(&found), 0);
    struct model written = perform_script(found);
    crash();
    assert_holds(&written);
    crash();
    flip_byte(LOG_STORE_FILE "-wal", offset_of(LOG_STORE_FILE "-wal", "iiii"));
    assert_int_equal(start(&found), -EBADMSG);
    assert_non_null(strstr(log_store.db.trouble, "lost commits"));
    stop();
}

static int gather(void *read, struct bytes run)
{
    buffer_put(read, run.at, run.len);
    return 0;
}

static int ignore_position(void *read, uint64_t zxid, struct bytes meta)
{
    (void)read, (void)zxid, (void)meta;
    return 0;
}

static void keys_and_bytes_come_back_unchanged(void **unused)
{
    static const uint8_t odd[] = {0xff, 0, '\'', '"', 0xc3};
    struct record records[] = {
        {.table = RECORD_NODE,
         .node =
             {.id = 2, .name = bytes_of_text("007"), .data = {odd, sizeof odd}, .mtime_ns = -1}},
        {.table = RECORD_SESSION, .session = {.id = 1, .host = {odd, sizeof odd}}},
        {.table = RECORD_CLIENT, .client = {.id = UINT64_MAX}},
    };
    struct buffer written = {0}, read = {0};
    struct model found;

    (void)unused;
    for (size_t i = 0; i < COUNT(records); i++)
        record_encode(&written, &records[i]);
    assert_int_equal(start(&found), 0);
    struct disk_tree_job job = {.begins = true, .records = buffer_bytes(&written), .commits = true};
    assert_int_equal(tree_store_write(&tree_store, &job), 0);
    struct tree_store_reader reader = {&read, gather, ignore_position};
    assert_int_equal(tree_store_load(&tree_store, &reader), 0);
    assert_true(bytes_equal(buffer_bytes(&read), buffer_bytes(&written)));
    stop();
    buffer_free(&written);
    buffer_free(&read);
}

static uint64_t format_of_tree_file(void)
{
    sqlite3_stmt *statement = database_prepare(&tree_store.db, "PRAGMA user_version");

    assert_true(database_next(&tree_store.db, statement));
    uint64_t format = database_number(statement, 0);
    sqlite3_finalize(statement);
    return format;
}

static void a_file_gains_columns_with_the_first_checkpoint_that_fills_one(void **unused)
{
    struct buffer written = {0}, read = {0};
    struct tree_store_reader reader = {&read, gather, ignore_position};
    struct model found;

    (void)unused;
    assert_int_equal(start(&found), 0);
    record_encode(&written, &(struct record){RECORD_LOCK, .lock = {.serial = 1, .fence = 2}});
    size_t narrow_len = written.len;
    record_encode(&written, &(struct record){RECORD_LOCK, .lock = {.serial = 2, .owner = 3}});
    struct disk_tree_job narrow = {
        .begins = true, .records = {written.at, narrow_len}, .commits = true};
    struct disk_tree_job wide = {.begins = true,
                                 .records = {written.at + narrow_len, written.len - narrow_len}};

    assert_int_equal(tree_store_write(&tree_store, &wide), 0); /* It is abandoned. */
    assert_int_equal(tree_store_write(&tree_store, &narrow), 0);
    assert_int_equal(format_of_tree_file(), DATABASE_VERSION_FIRST);
    wide.commits = true;
    assert_int_equal(tree_store_write(&tree_store, &wide), 0);
    assert_int_equal(format_of_tree_file(), DATABASE_VERSION);
    assert_int_equal(tree_store_load(&tree_store, &reader), 0);
    assert_true(bytes_equal(buffer_bytes(&read), buffer_bytes(&written)));
    stop();
    buffer_free(&written);
    buffer_free(&read);
}

static void moving_damage_aside_is_completed_after_a_crash(void **unused)
{
    g_autofree char *moving = text_format("%s/damaged.moving", directory);
    g_autofree char *aside = text_format("%s/damaged", directory), *error = NULL;
    struct model found;

    assert_int_equal(start(&found), 0);
    stop();
    assert_int_equal(mkdir(moving, S_IRWXU), 0);
    int fd = directory_lock(directory, &error);
    assert_false(directory_has_data(fd));
    assert_true(directory_awaits_refill(fd));
    close(fd);

    char *top = directory;
    directory = aside;
    wipe(unused);
    directory = top;
    assert_int_equal(rmdir(aside), 0);
}

int main(void)
{
    enum fault faults[] = {FAULT_FULL, FAULT_IO, FAULT_KILL, FAULT_POWER_CUT, FAULT_TORN_CUT};
    const struct CMUnitTest tests[] = {
        {"a_full_disk", each_call_fails_in_turn, NULL, NULL, &faults[FAULT_FULL]},
        {"an_io_error", each_call_fails_in_turn, NULL, NULL, &faults[FAULT_IO]},
        {"a_kill", each_call_fails_in_turn, NULL, NULL, &faults[FAULT_KILL]},
        {"a_power_cut", each_call_fails_in_turn, NULL, NULL, &faults[FAULT_POWER_CUT]},
        {"torn_writes", each_call_fails_in_turn, NULL, NULL, &faults[FAULT_TORN_CUT]},
        cmocka_unit_test(a_changed_byte_is_damage),
        cmocka_unit_test_setup(commits_lost_to_a_damaged_wal_are_noticed, wipe),
        cmocka_unit_test_setup(keys_and_bytes_come_back_unchanged, wipe),
        cmocka_unit_test_setup(a_file_gains_columns_with_the_first_checkpoint_that_fills_one, wipe),
        cmocka_unit_test_setup(moving_damage_aside_is_completed_after_a_crash, wipe),
    };
    char template[] = "/dev/shm/store_test.XXXXXX"; /* The VFS, not a disk, says what is durable. */

    directory = allocated(mkdtemp(template));
    /* Stops the log from writing megabytes of zeroes ahead, at each of a thousand starts. */
    (void)signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){FILE_BYTES_MAX, FILE_BYTES_MAX});
    faulty_vfs_register();
    int failed = cmocka_run_group_tests(tests, NULL, wipe);
    rmdir(directory);
    return failed;
}
