#include "fs/mount/kernel/copy_file.h"
#include "lib/sqlite/database.h"
#include "lib/text.h"
#include "lib/tls/library.h"
#include "lib/tls/tls.h"

#include <err.h>
#include <poll.h>
#include <sys/file.h>
#include <xxhash.h>

enum { APPLICATION_ID = 0x636b6570 }; /* "ckep" */
enum { PREDECESSOR_WAIT_MS = 10000, LOCK_RETRY_MS = 10 };

/* The head's sum is that of its own checksum and of all rows' checksums. */
static const struct database_layout LAYOUT = {
    APPLICATION_ID,
    "PRAGMA auto_vacuum = FULL",
    "CREATE TABLE nodes(id INTEGER PRIMARY KEY, checksum INTEGER, row BLOB);"
    "CREATE TABLE head(servers TEXT, viewer TEXT, paths TEXT, moment_ns INTEGER,"
    "  key_zxid INTEGER, sum INTEGER)",
};

struct copy_file {
    char *path, *new_path, *journal_path;
    int lock_fd;
    char *viewer; /* The root and the key, which decide what the mount sees. */
    char *paths;  /* The -o keep paths of the copy that was last read. */
    struct database db;
    uint64_t sum; /* The sum of the rows' checksums. */
    bool is_failing;
};

static uint64_t row_checksum(uint64_t id, struct bytes row)
{
    return XXH3_64bits_withSeed(row.at, row.len, id);
}

static uint64_t head_checksum(const char *servers, const char *viewer, const char *paths,
                              const struct copy *copy)
{
    g_autofree char *all = g_strjoin("\n", servers, viewer, paths, NULL);

    return row_checksum((uint64_t)copy->moment_ns, bytes_of_text(all)) + copy->key_zxid;
}

/* A renewed certificate has the issuer and the subject of the old one. */
static char *describe_viewer(const struct options *o)
{
    g_autoptr(GChecksum) key = g_checksum_new(G_CHECKSUM_SHA256);
    g_autofree char *path = o->keys ? g_build_filename(o->keys, TLS_CERT_FILE, NULL) : NULL;
    mbedtls_x509_crt cert;

    mbedtls_x509_crt_init(&cert);
    if (path && mbedtls_x509_crt_parse_file(&cert, path) == 0) {
        g_checksum_update(key, cert.issuer_raw.p, (gssize)cert.issuer_raw.len);
        g_checksum_update(key, cert.subject_raw.p, (gssize)cert.subject_raw.len);
    }
    mbedtls_x509_crt_free(&cert);
    return g_strconcat(g_checksum_get_string(key), o->logic.root ? o->logic.root : "/", NULL);
}

/* Members are replaced one at a time, so a cluster's old list overlaps its new one. */
static bool share_a_server(const char *list, const char *other_list)
{
    g_auto(GStrv) servers = g_strsplit_set(list, ", \t", 0);
    g_auto(GStrv) others = g_strsplit_set(other_list, ", \t", 0);

    for (char **server = servers; *server; server++)
        if (**server && g_strv_contains((const char *const *)others, *server))
            return true;
    return false;
}

static char *text_in(sqlite3_stmt *statement, int column)
{
    struct bytes text = database_bytes(statement, column);

    return g_strndup(text.at ? (const char *)text.at : "", text.len);
}

/* Returns the sum of the rows' checksums. The root's row comes first. */
static uint64_t read_rows(struct database *db, struct buffer *rows)
{
    sqlite3_stmt *select = database_prepare(db, "SELECT id, row FROM nodes ORDER BY id");
    uint64_t sum = 0;

    while (database_next(db, select)) {
        buffer_u64(rows, database_number(select, 0));
        buffer_sized(rows, database_bytes(select, 1));
        sum += row_checksum(database_number(select, 0), database_bytes(select, 1));
    }
    sqlite3_finalize(select);
    return sum;
}

/* Leaves an error in the database if the copy must not be served. */
static void read_copy(struct copy_file *f, const struct options *o, struct copy *copy)
{
    struct database *db = &f->db;
    sqlite3_stmt *head = database_prepare(db, "SELECT * FROM head");

    if (database_next(db, head)) {
        g_autofree char *servers = text_in(head, 0), *viewer = text_in(head, 1);

        g_free(f->paths);
        copy->paths = f->paths = text_in(head, 2);
        copy->moment_ns = (int64_t)database_number(head, 3);
        copy->key_zxid = database_number(head, 4);
        if (read_rows(db, &copy->rows) + head_checksum(servers, viewer, f->paths, copy) !=
            database_number(head, 5))
            database_fail(db, -EBADMSG, "damaged: its checksum is wrong");
        if (!share_a_server(servers, o->servers) || strcmp(viewer, f->viewer) != 0)
            database_fail(db, -EBADMSG, "it is of another cluster, key or root");
    } else {
        database_fail(db, -EBADMSG, "damaged: it is empty");
    }
    sqlite3_finalize(head);
}

static void run_load(struct daemon *d, void *data)
{
    struct copy_job *load = data;
    struct copy_file *f = d->copy;
    /* Only a writer can undo the save that a crash has left half done. */
    bool may_write = access(f->path, W_OK) == 0;

    if (!may_write && errno == ENOENT)
        return;
    database_open(&f->db, f->path,
                  may_write ? &LAYOUT : &(struct database_layout){APPLICATION_ID, "", NULL});
    read_copy(f, d->options, &load->copy);
    load->is_done = database_finish(&f->db) == 0;
    if (!load->is_done)
        log_line("not serving the kept copy: %s", f->db.trouble);
    database_close(&f->db);
}

void copy_file_load(struct host *host, struct copy_job *load)
{
    daemon_run_job(daemon_of(host), run_load, load, &load->job);
}

/* Resolves the symlinks in as much of the path as exists. Unlike realpath(), it asks nothing of the
 * last name, which may be a mount that has no daemon. */
static char *resolve(const char *path)
{
    g_autofree char *above = g_path_get_dirname(path), *name = g_path_get_basename(path);
    int fd = open(path, O_PATH | O_CLOEXEC);
    g_autofree char *link = text_format("/proc/self/fd/%d", fd);
    g_autofree char *known = fd < 0 ? resolve(above) : g_file_read_link(link, NULL);

    close(fd);
    return g_canonicalize_filename(fd < 0 ? name : ".", known);
}

static void make_private_dir(const struct options *o)
{
    g_autofree char *state = resolve(o->state_dir), *mountpoint = resolve(o->mountpoint);
    size_t len = strlen(mountpoint);
    struct stat dir;

    if (g_str_has_prefix(state, mountpoint) && (!state[len] || state[len] == '/'))
        errx(1, "%s: the state directory must be outside the mount", o->state_dir);
    if (g_mkdir_with_parents(o->state_dir, S_IRWXU) != 0 || stat(o->state_dir, &dir) != 0)
        err(1, "%s", o->state_dir);
    if (dir.st_uid != geteuid() || dir.st_mode & (S_IWGRP | S_IWOTH))
        errx(1, "%s: other users can write there, so it cannot hold a kept copy", o->state_dir);
}

/* Each mount point has files of its own. */
static char *path_of(const struct options *o, const char *suffix)
{
    g_autofree char *name = g_uri_escape_string(o->logic.mountpoint + 1, NULL, TRUE);

    return text_format("%s/%s.%s", o->state_dir, name, suffix);
}

/* A read-only disk needs no lock. */
static bool take_lock(const struct copy_file *f)
{
    return f->lock_fd < 0 || flock(f->lock_fd, LOCK_EX | LOCK_NB) == 0;
}

void copy_file_reopen(struct daemon *d)
{
    const struct options *o = d->options;

    if (!o->logic.keep)
        return;
    g_autofree char *lock_path = path_of(o, "lock");

    d->copy = g_new(struct copy_file, 1);
    *d->copy = (struct copy_file){
        .path = path_of(o, "db"),
        .new_path = path_of(o, "new"),
        .journal_path = path_of(o, "db-journal"),
        .lock_fd = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR),
        .viewer = describe_viewer(o)};
    (void)take_lock(d->copy);
}

void copy_file_open(struct daemon *d)
{
    int64_t give_up_ms = clock_now_ms() + PREDECESSOR_WAIT_MS;

    if (!d->options->logic.keep)
        return;
    make_private_dir(d->options);
    copy_file_reopen(d);
    /* umount returns before the last daemon has saved its copy. */
    for (; !take_lock(d->copy); poll(NULL, 0, LOCK_RETRY_MS))
        if (clock_now_ms() >= give_up_ms)
            errx(1, "%s is in use by another coordfs: give each its own -o state", d->copy->path);
}

void copy_file_restore(struct daemon *d)
{
    struct copy_job load = {0};

    if (d->copy)
        run_load(d, &load);
    if (load.is_done)
        mount_restore(d->mount, &load.copy);
    buffer_free(&load.copy.rows);
}

static void write_rows(struct copy_file *f, struct bytes rows)
{
    struct database *db = &f->db;
    sqlite3_stmt *delete =
        database_prepare(db, "DELETE FROM nodes WHERE id = ? RETURNING checksum");
    sqlite3_stmt *insert = database_prepare(db, "INSERT INTO nodes VALUES (?, ?, ?)");

    for (struct reader r = reader_of(rows); reader_has_more(&r) && db->error == 0;) {
        uint64_t id = reader_u64(&r);
        struct bytes row = reader_sized(&r);

        database_bind_number(delete, 1, id);
        while (database_next(db, delete))
            f->sum -= database_number(delete, 0);
        if (row.len == 0)
            continue;
        uint64_t checksum = row_checksum(id, row);

        f->sum += checksum;
        database_bind_number(insert, 1, id);
        database_bind_number(insert, 2, checksum);
        database_bind_blob(insert, 3, row);
        database_run(db, insert);
    }
    sqlite3_finalize(delete);
    sqlite3_finalize(insert);
}

static void write_head(struct copy_file *f, const struct options *o, const struct copy *copy)
{
    const char *paths = o->logic.keep;
    sqlite3_stmt *head =
        database_prepare(&f->db, "REPLACE INTO head(rowid, servers, viewer, paths, moment_ns, "
                                 "key_zxid, sum) VALUES (1, ?, ?, ?, ?, ?, ?)");
    int column = 0;

    if (!head)
        return;
    database_bind_text(head, ++column, bytes_of_text(o->servers));
    database_bind_text(head, ++column, bytes_of_text(f->viewer));
    database_bind_text(head, ++column, bytes_of_text(paths));
    database_bind_number(head, ++column, (uint64_t)copy->moment_ns);
    database_bind_number(head, ++column, copy->key_zxid);
    database_bind_number(head, ++column,
                         f->sum + head_checksum(o->servers, f->viewer, paths, copy));
    database_run(&f->db, head);
    sqlite3_finalize(head);
}

static void write_copy(struct copy_file *f, const struct options *o, const struct copy_job *save)
{
    struct database *db = &f->db;

    database_open(db, save->replaces ? f->new_path : f->path, &LAYOUT);
    database_execute(db, "PRAGMA secure_delete = ON");
    database_run(db, db->begin);
    if (!save->replaces && database_ask(db, "SELECT count(*) FROM head") == 0)
        database_fail(db, -ENOENT, "somebody has emptied or removed it");
    write_rows(f, buffer_bytes(&save->copy.rows));
    write_head(f, o, &save->copy);
    database_run(db, db->commit);
}

/* A whole copy is made as a new file, since the old one may be damaged. Returns whether that file,
 * or for an empty copy none, has durably replaced the old one. */
static bool replace_file(const struct copy_file *f, const char *state_dir, bool is_empty)
{
    unlink(f->journal_path);
    if (is_empty ? unlink(f->path) != 0 && errno != ENOENT : rename(f->new_path, f->path) != 0)
        return false;
    int dir = open(state_dir, O_RDONLY | O_CLOEXEC);

    return dir >= 0 && (fsync(dir) | close(dir)) == 0;
}

static void run_save(struct daemon *d, void *data)
{
    struct copy_job *save = data;
    struct copy_file *f = d->copy;
    struct database *db = &f->db;
    bool is_empty = save->copy.moment_ns == 0;

    unlink(f->new_path);
    f->sum = save->replaces ? 0 : f->sum;
    if (is_empty)
        db->path = text_format("%s", f->path);
    else
        write_copy(f, d->options, save);
    if (save->replaces && db->error == 0 && !replace_file(f, d->options->state_dir, is_empty))
        database_fail_with_errno(db);
    save->is_done = database_finish(db) == 0;
    if (!save->is_done && !f->is_failing)
        log_line("cannot save the kept copy, and will keep trying: %s", db->trouble);
    f->is_failing = !save->is_done;
    database_close(db);
    unlink(f->new_path);
}

void copy_file_save(struct host *host, struct copy_job *save)
{
    daemon_run_job(daemon_of(host), run_save, save, &save->job);
}

void copy_file_close(struct daemon *d)
{
    if (d->copy && d->copy->lock_fd >= 0)
        close(d->copy->lock_fd);
}
