/* However much a database writes before it commits, little of it is left for one sync. */
#include "lib/base.h"
#include "lib/sqlite/database.h"
#include "lib/text.h"
#include "tests/unit/faulty_vfs.h"

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

static char directory[] = "/dev/shm/pacing_test.XXXXXX";

static off_t size_of(const char *name)
{
    g_autofree char *path = text_format("%s/%s", directory, name);
    struct stat file;

    assert_int_equal(stat(path, &file), 0);
    return file.st_size;
}

static void a_large_transaction_syncs_as_it_goes(void **state)
{
    static const struct database_layout layout = {1, "PRAGMA journal_mode = WAL",
                                                  "CREATE TABLE t (value BLOB)"};
    g_autofree char *path = text_format("%s/db", directory);
    g_autofree char *durable = text_format("%s.durable", path);
    struct database db;

    (void)state;
    database_open(&db, path, &layout);
    database_execute(&db, "BEGIN; INSERT INTO t VALUES (zeroblob(20 << 20))");
    assert_int_equal(database_finish(&db), 0);
    assert_in_range(size_of("db-wal"), 16 << 20, 21 << 20);
    assert_in_range(size_of("db-wal") - size_of("db-wal.durable"), 0, 4 << 20);
    database_close(&db);
    assert_int_equal(unlink(path) + unlink(durable), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_large_transaction_syncs_as_it_goes)};

    allocated(mkdtemp(directory));
    faulty_vfs_register();
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    rmdir(directory);
    return failed;
}
