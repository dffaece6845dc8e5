/* users.c: the commands that run on a machine. Each is a process that works by path. The tree is
 * small, so that they keep meeting: two directories under three names, a symlink to one of those,
 * and in each directory two files, a symlink to one of those, and two files that are locked. */
#include "tests/sim/mount/judge.h"

#include <stdio.h>

enum { COMMANDS_MAX = 4, APPENDED_CELLS_MAX = 24, ROWS = 3, LOCKED_FD = 0, OVERSLEEP_ODDS = 5 };

#define ANY_OF(p, items) (items)[below(p, COUNT(items))]
#define ALLOW(...) ((const int[]){__VA_ARGS__, 0})
#define ALLOW_ON_PATH(...) ALLOW(ENOENT, ESTALE, ##__VA_ARGS__)
#define ALLOW_NONE ((const int[]){0})

static const char *const DIRECTORIES[] = {"dir0", "dir1", "dir2"};
static const char *const FILES[] = {"file0", "file1"};
#define DIRECTORY_LINK "current"
#define FILE_LINK "alias"
#define NEW_LINK "new-link"
#define FLOCKED "lock"
#define RANGE_LOCKED "rows"

static struct sim *sim_of(const struct process *p)
{
    return p->client->host.sim;
}

static size_t below(const struct process *p, size_t bound)
{
    return sim_below(sim_of(p), bound);
}

static bool one_in(const struct process *p, size_t count)
{
    return below(p, count) == 0;
}

/* Now and then for long enough that other hosts get much done. */
static void dawdle(struct process *p)
{
    if (one_in(p, 2))
        process_sleep(p, (int64_t)below(p, one_in(p, 4) ? 150 * MS : 5 * MS));
}

/* Mostly a name that exists, whatever this host believes. */
static const char *any_directory(const struct process *p)
{
    struct node_record node;

    for (;;) {
        const char *name = ANY_OF(p, DIRECTORIES);

        if (one_in(p, 6) || tree_resolve(oracle_tree(sim_of(p)->oracle), COORD_ROOT_ID,
                                         bytes_of_text(name), &node) == 0)
            return name;
    }
}

static struct path in_any_directory(const struct process *p, const char *name)
{
    return (struct path){one_in(p, 2) ? DIRECTORY_LINK : any_directory(p), name};
}

static struct path any_file(const struct process *p)
{
    return in_any_directory(p, one_in(p, 5) ? FILE_LINK : ANY_OF(p, FILES));
}

/* Returns the descriptor, or -1. */
static int open_path(struct process *p, struct path path, int flags, struct work *work)
{
    int fd, error = sys_open(p, path, flags, &fd);

    judge_error(p, "open", error, flags & O_CREAT ? ALLOW_ON_PATH(EEXIST, ELOOP) : ALLOW_ON_PATH());
    if (work && error == 0)
        judge_attach(work, p->files[fd]);
    return error == 0 ? fd : -1;
}

static bool write_cells(struct process *p, int fd, size_t count)
{
    struct work *work = p->files[fd]->work;
    size_t had = work->cells.count;

    if (work->was_under_lock && one_in(p, OVERSLEEP_ODDS))
        machine_pause_soon(p->client);
    dawdle(p);
    process_heed_signals(p);
    int error = sys_write(p, fd, work->offset + had, judge_more_cells(work, count));
    if (error != 0 && work->kind != WORK_APPEND)
        work->cells.count = had;
    if (work->kind != WORK_APPEND || (error != -EHOSTDOWN && error != -ETIMEDOUT))
        judge_outcome(p, work, error);
    work->may_be_lost |= error != 0;
    return error == 0;
}

static void write_slowly(struct process *p, int fd)
{
    while (write_cells(p, fd, 1 + below(p, 2)) && p->files[fd]->work->cells.count < 6 &&
           !one_in(p, 3))
        continue;
}

/* Or leaves the descriptor to the process's exit. */
static void close_perhaps(struct process *p, int fd)
{
    dawdle(p);
    if (!one_in(p, 4))
        sys_close(p, fd);
}

static int last_descriptor(const struct process *p)
{
    int fd = DESCRIPTORS_MAX - 1;

    while (!p->files[fd])
        fd--;
    return fd;
}

static void idle_child(struct process *p)
{
    close_perhaps(p, last_descriptor(p));
}

static void writing_child(struct process *p)
{
    write_slowly(p, last_descriptor(p));
    close_perhaps(p, last_descriptor(p));
}

static bool fork_child(struct process *p, void (*main)(struct process *p))
{
    process_heed_signals(p);
    return process_spawn(p->client, p, main) != NULL;
}

static void rewrite(struct process *p)
{
    struct work *work = judge_new_work(p, WORK_REWRITE);
    int fd =
        open_path(p, any_file(p), O_WRONLY | O_CREAT | (one_in(p, 8) ? O_EXCL : O_TRUNC), work);

    if (fd < 0)
        return;
    if (one_in(p, 4)) /* As a shell moves the descriptor into place. */
        sys_close(p, sys_dup(p, fd));
    if (write_cells(p, fd, 1)) {
        bool child_writes = one_in(p, 2),
             has_child = one_in(p, 2) && fork_child(p, child_writes ? writing_child : idle_child);

        sim_of(p)->tallies[TALLY_SHARED_DRAFTS] += has_child;
        if (!has_child || !child_writes)
            write_slowly(p, fd);
    }
    close_perhaps(p, fd);
}

static void append(struct process *p)
{
    struct work *work = judge_new_work(p, WORK_APPEND);
    int fd = open_path(p, any_file(p), O_WRONLY | O_CREAT | O_APPEND, work);

    if (fd < 0)
        return;
    /* The mount would add the append to that rewrite, but to the judge a work has one open file. */
    if (!judge_follows_own_rewrite(work) &&
        annals_content(judge_annals(), work->node)->count < APPENDED_CELLS_MAX &&
        write_cells(p, fd, 1 + below(p, 3)))
        judge_success(work);
    close_perhaps(p, fd);
}

/* Returns whether it got to the end. */
static bool read_slowly(struct process *p, int fd, struct cells *cells)
{
    ssize_t size = sys_fstat(p, fd), got = size;
    /* A grant cannot renew the pages of an inode that others have open. */
    bool only_reads = p->files[fd]->flags == O_RDONLY,
         may_share_pages = only_reads && p->files[fd]->holding.is_held;
    bool is_mapped = only_reads && !may_share_pages && one_in(p, 3);

    *cells = (struct cells){0};
    while (got >= 0) {
        size_t count = 1 + below(p, 8);

        dawdle(p);
        got = is_mapped ? sys_read_mapped(p, fd, MIN(count, (size_t)size - cells->count), cells)
                        : sys_read(p, fd, count, cells);
        if (got == 0) {
            judge_read(p, p->files[fd], cells, (size_t)size);
            return true;
        }
    }
    judge_error(p, "read", (int)got, may_share_pages ? ALLOW(ESTALE) : ALLOW_NONE);
    return false;
}

static void read_file(struct process *p)
{
    struct cells cells;
    struct path path = one_in(p, 6) ? in_any_directory(p, FLOCKED) : any_file(p);
    int fd = open_path(p, path, O_RDONLY, NULL);

    if (fd < 0 || !read_slowly(p, fd, &cells))
        return;
    /* As `tail -F` does. The path must show the present version, though an older one is open. */
    judge_error(p, "stat", sys_stat(p, path), ALLOW_ON_PATH(ELOOP));
    close_perhaps(p, fd);
}

static void edit(struct process *p)
{
    struct work *work = judge_new_work(p, WORK_EDIT);
    int fd = open_path(p, any_file(p), O_RDWR, work);

    if (fd < 0)
        return;
    work->has_read = !work->is_new && one_in(p, 2);
    work->offset = below(p, 3);
    if (!work->has_read || read_slowly(p, fd, &work->base))
        write_slowly(p, fd);
    dawdle(p);
    sys_close(p, fd);
}

static void work_under_lock(struct process *p)
{
    struct open_file *file = p->files[LOCKED_FD];
    struct work *work = file->work;
    struct cells cells;

    if (!read_slowly(p, LOCKED_FD, &cells))
        return;
    if (work && !file->holding.range.shared) {
        work->was_under_lock = true;
        work->lock_session = file->holding.session;
        work->offset =
            file->holding.is_flock ? below(p, ROWS) : file->holding.range.start / CELL_BYTES;
        write_cells(p, LOCKED_FD, 1);
    }
    while (!p->files[LOCKED_FD + 1] && one_in(p, 2))
        (one_in(p, 2) ? rewrite : append)(p);
    dawdle(p);
    if (one_in(p, 2)) {
        close_perhaps(p, LOCKED_FD);
        return;
    }
    int error = sys_unlock(p, LOCKED_FD);
    if (work) {
        judge_outcome(p, work, error);
        judge_success(work);
    } else {
        judge_error(p, "unlock", error, ALLOW_NONE);
    }
    close_perhaps(p, LOCKED_FD);
}

/* After a handled signal the kernel mostly repeats the call. */
static bool take_lock(struct process *p, bool is_flock, struct range range)
{
    bool no_wait = one_in(p, 6), only_reads = p->files[LOCKED_FD]->flags == O_RDONLY;
    int error;

    do
        error = sys_lock(p, LOCKED_FD, is_flock, range, no_wait);
    while (error == -EINTR && !one_in(p, 4));
    if (!(error == -EWOULDBLOCK && no_wait) && !(error == -EINTR && p->signal != SIGNAL_NONE))
        judge_error(p, "lock", error,
                    only_reads ? ALLOW(ENOLCK, ENOENT, EIO, ESTALE) : ALLOW(ENOLCK, ENOENT));
    return error == 0;
}

static void lock_file(struct process *p, bool is_flock, struct range range)
{
    bool only_reads = (is_flock || range.shared) && one_in(p, 3);
    struct work *work = only_reads ? NULL : judge_new_work(p, WORK_EDIT);

    if (open_path(p, in_any_directory(p, is_flock ? FLOCKED : RANGE_LOCKED),
                  only_reads ? O_RDONLY : O_RDWR | O_CREAT, work) < 0)
        return;
    if (work)
        work->holds_lock = true;
    dawdle(p);
    if (!take_lock(p, is_flock, range))
        return;
    if (!is_flock || !one_in(p, 4) || !fork_child(p, work_under_lock))
        work_under_lock(p);
    else if (one_in(p, 2))
        process_sleep(p, 200 * MS);
}

static void lock_whole(struct process *p)
{
    lock_file(p, true, (struct range){0, WHOLE_FILE.end, one_in(p, 5)});
}

static void lock_rows(struct process *p)
{
    size_t first = below(p, ROWS), rows = 1 + below(p, 2);

    lock_file(p, false,
              (struct range){first * CELL_BYTES, (first + rows) * CELL_BYTES - 1, one_in(p, 5)});
}

static void remove_file(struct process *p)
{
    struct path path = one_in(p, 3) ? in_any_directory(p, FLOCKED) : any_file(p);

    judge_error(p, "unlink", sys_remove(p, path, false), ALLOW_ON_PATH());
}

static void rename_file(struct process *p)
{
    struct path from = in_any_directory(p, ANY_OF(p, FILES));
    struct path to = in_any_directory(p, ANY_OF(p, FILES));

    judge_error(p, "rename", sys_rename(p, from, to, 0), ALLOW_ON_PATH(EBUSY));
}

static void change_mode(struct process *p)
{
    struct path path = any_file(p);

    judge_error(p, "chmod", sys_chmod(p, path, one_in(p, 2) ? DEFFILEMODE : S_IRWXU),
                ALLOW_ON_PATH());
}

static void point_link(struct process *p, struct path link, const char *target)
{
    struct path new = {link.dir, NEW_LINK};

    judge_error(p, "symlink", sys_symlink(p, target, new), ALLOW_ON_PATH(EEXIST));
    judge_error(p, "rename", sys_rename(p, new, link, 0), ALLOW_ON_PATH(EEXIST));
}

static void swap_directory_link(struct process *p)
{
    point_link(p, (struct path){NULL, DIRECTORY_LINK}, any_directory(p));
}

static void swap_file_link(struct process *p)
{
    struct path link = in_any_directory(p, FILE_LINK);

    point_link(p, link, ANY_OF(p, FILES));
}

static void rename_directory(struct process *p)
{
    struct path from = {NULL, any_directory(p)}, to = {NULL, ANY_OF(p, DIRECTORIES)};

    judge_error(p, "rename", sys_rename(p, from, to, one_in(p, 2) ? RENAME_NOREPLACE : 0),
                ALLOW_ON_PATH(EEXIST, ENOTEMPTY));
    if (one_in(p, 2))
        swap_directory_link(p);
}

static void make_directory(struct process *p)
{
    judge_error(p, "mkdir", sys_mkdir(p, (struct path){NULL, DIRECTORIES[below(p, 2)]}),
                ALLOW(EEXIST));
    swap_directory_link(p);
}

static void (*const COMMANDS[])(struct process *p) = {
    rewrite,        rewrite,
    rewrite,        append,
    append,         edit,
    read_file,      read_file,
    read_file,      lock_whole,
    lock_whole,     lock_rows,
    remove_file,    rename_file,
    change_mode,    swap_directory_link,
    swap_file_link, rename_directory,
};

/* Each seed leaves out some of the commands, so that the others meet more often. */
static size_t any_command(struct sim *sim)
{
    struct sim dice = {.random = sim->options.seed};
    uint64_t enabled = sim_below(&dice, UINT64_MAX) | 1;

    for (;;) {
        size_t command = sim_below(sim, COUNT(COMMANDS));

        if (enabled >> command & 1)
            return command;
    }
}

void users_think(struct client *c)
{
    struct sim *sim = c->host.sim;

    while (sim_one_in(sim, 3))
        entries_evict(c);
    do {
        if (process_count(c) < COMMANDS_MAX)
            process_spawn(c, NULL,
                          oracle_directory_count(sim->oracle) < 2 && sim_one_in(sim, 2)
                              ? make_directory
                              : COMMANDS[any_command(sim)]);
    } while (sim_one_in(sim, 3));
}
