#include "fs/host/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { PATH_BYTES = 64 };

static bool read_text(const char *path, struct proc_text *out)
{
    char chunk[PROC_TEXT_BYTES];
    size_t len = 0, column = 0;
    ssize_t got;
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return false;
    do {
        got = read(fd, chunk, sizeof chunk);
        for (ssize_t i = 0; i < got && len < sizeof out->text - 1; i++) {
            column = chunk[i] == '\n' ? 0 : column + 1;
            if (column <= PROC_LINE_BYTES_MAX)
                out->text[len++] = chunk[i];
        }
    } while (got == sizeof chunk);
    close(fd);
    out->text[len] = '\0';
    return len > 0;
}

bool proc_read(pid_t thread, const char *file, struct proc_text *out)
{
    char path[PATH_BYTES];

    snprintf(path, sizeof path, "/proc/%d/%s", thread, file);
    return read_text(path, out);
}

uint64_t proc_value(const struct proc_text *status, const char *key, int base)
{
    const char *line = strstr(status->text, key);

    return line ? strtoull(line + strlen(key), NULL, base) : 0;
}

const char *proc_field(const struct proc_text *stat, enum proc_stat_field field)
{
    const char *space = strrchr(stat->text, ')'); /* Ends field 2, which may contain anything. */

    for (unsigned i = 2; space && i < field; i++)
        space = strchr(space + 1, ' ');
    return space ? space + 1 : "";
}

bool proc_has_thread(pid_t process, pid_t thread)
{
    char path[PATH_BYTES];

    snprintf(path, sizeof path, "/proc/%d/task/%d", process, thread);
    return access(path, F_OK) == 0;
}

pid_t proc_process(pid_t thread)
{
    struct proc_text status;

    if (tgkill(thread, thread, 0) == 0) /* The usual case, and twenty times cheaper. */
        return thread;
    return proc_read(thread, "status", &status) ? (pid_t)proc_value(&status, "\nTgid:", 10) : 0;
}

static GArray *list_pids(const char *path)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);

    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        pid_t pid = (pid_t)strtol(name, NULL, 10);

        if (pid > 0)
            g_array_append_val(pids, pid);
    }
    return pids;
}

static GArray *list_threads(pid_t process)
{
    char path[PATH_BYTES];

    snprintf(path, sizeof path, "/proc/%d/task", process);
    return list_pids(path);
}

pid_t proc_live_thread(pid_t process)
{
    struct proc_text status;

    /* Unlike `stat`, `status` can be read while the process is in execve. */
    if (!proc_read(process, "status", &status) || !strstr(status.text, "\nState:\tZ"))
        return process;
    g_autoptr(GArray) threads = list_threads(process);
    return threads->len > 1 ? g_array_index(threads, pid_t, 1) : process;
}

GArray *proc_list_processes(void)
{
    return list_pids("/proc");
}

GArray *proc_list_children(pid_t process)
{
    GArray *children = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_autoptr(GArray) threads = list_threads(process);

    for (unsigned i = 0; i < threads->len; i++) {
        char path[PATH_BYTES];
        g_autofree char *text = NULL;

        snprintf(path, sizeof path, "/proc/%d/task/%d/children", process,
                 g_array_index(threads, pid_t, i));
        if (!g_file_get_contents(path, &text, NULL, NULL))
            continue;
        char *at = text;
        for (pid_t child; (child = (pid_t)strtol(at, &at, 10)) > 0;)
            g_array_append_val(children, child);
    }
    return children;
}

pid_t proc_newest_pid(void)
{
    struct proc_text load;

    if (!read_text("/proc/loadavg", &load) || !strchr(load.text, ' '))
        return 0;
    return (pid_t)strtol(strrchr(load.text, ' '), NULL, 10);
}

bool cached_identity(int dir, const char *path, dev_t *device, uint64_t *number)
{
    struct statx s;

    if (statx(dir, path, AT_STATX_DONT_SYNC | AT_EMPTY_PATH | AT_NO_AUTOMOUNT, STATX_INO, &s) != 0)
        return false;
    *device = makedev(s.stx_dev_major, s.stx_dev_minor);
    *number = s.stx_ino;
    return true;
}

enum proc_search proc_find_descriptor(pid_t thread, dev_t device, proc_descriptor_test *test,
                                      void *context)
{
    char path[PATH_BYTES];
    enum proc_search search = PROC_EMPTY;

    snprintf(path, sizeof path, "/proc/%d/fd", thread);
    DIR *fds = opendir(path);
    if (!fds)
        return PROC_UNKNOWN;
    for (const struct dirent *fd; search != PROC_FOUND && (fd = readdir(fds));) {
        dev_t on;
        uint64_t number;

        if (fd->d_name[0] == '.')
            continue;
        bool passes = cached_identity(dirfd(fds), fd->d_name, &on, &number) && on == device &&
                      test(context, dirfd(fds), fd->d_name, number);
        search = passes ? PROC_FOUND : PROC_ABSENT;
    }
    closedir(fds);
    return search;
}

bool proc_writes_mapping(pid_t thread, dev_t device, uint64_t number)
{
    char path[PATH_BYTES], wanted[PATH_BYTES];
    g_autofree char *maps = NULL;

    snprintf(path, sizeof path, "/proc/%d/maps", thread);
    snprintf(wanted, sizeof wanted, " %02x:%02x %" PRIu64 " ", major(device), minor(device),
             number);
    if (!g_file_get_contents(path, &maps, NULL, NULL))
        return false;
    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
        const char *access = strchr(line, ' ');

        if (access && strstr(access, wanted) && access[2] == 'w' && access[4] == 's')
            return true;
    }
    return false;
}

bool proc_shares_our_root(pid_t process)
{
    g_autofree char *root = g_strdup_printf("/proc/%d/root", process);
    dev_t devices[2];
    uint64_t numbers[2];

    return cached_identity(AT_FDCWD, root, &devices[0], &numbers[0]) &&
           cached_identity(AT_FDCWD, "/", &devices[1], &numbers[1]) && devices[0] == devices[1] &&
           numbers[0] == numbers[1];
}

bool proc_is_mounted(dev_t device)
{
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    char wanted[PATH_BYTES], listed[PATH_BYTES];
    bool found = false;

    if (!mounts)
        return true;
    snprintf(wanted, sizeof wanted, "%u:%u", major(device), minor(device));
    while (!found && fscanf(mounts, "%*s %*s %63s %*[^\n]", listed) == 1)
        found = strcmp(listed, wanted) == 0;
    fclose(mounts);
    return found;
}
