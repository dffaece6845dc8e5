#include "fs/mount/kernel/unsent.h"

/* Any user can make a write fail, and must not fill the host's disk that way, nor use up root's
 * share. */
enum { KEPT_BYTES_MAX = 256 << 20, FILE_BYTES_MIN = 4096 };

struct unsent {
    char *complaint;
    size_t len;
    char bytes[];
};

/* How much has been kept for root, and for all other users together. */
static size_t kept_bytes[2];

/* Returns 0 or an errno. */
static int save(const char *dir, char *file_template, const struct unsent *unsent)
{
    int fd = g_mkdir_with_parents(dir, S_IRWXU) == 0 ? mkostemp(file_template, O_CLOEXEC) : -1;

    if (fd < 0)
        return errno;
    errno = ENOSPC; /* A short write sets no errno. */
    int error =
        write(fd, unsent->bytes, unsent->len) == (ssize_t)unsent->len && fsync(fd) == 0 ? 0 : errno;
    close(fd);
    return error;
}

static void save_and_log(struct daemon *d, void *data)
{
    g_autofree struct unsent *unsent = data;
    g_autofree char *complaint = unsent->complaint;
    g_autofree char *file = g_build_filename(d->options->unsent_dir, "unsent-XXXXXX", NULL);
    int error = save(d->options->unsent_dir, file, unsent);

    if (error == 0)
        log_line("%s; its bytes are in %s", complaint, file);
    else
        log_line("%s, nor keep its bytes: %s", complaint, strerror(error));
}

void unsent_keep(struct host *host, const char *path, uid_t uid, struct bytes bytes,
                 const char *why)
{
    struct daemon *d = daemon_of(host);
    g_autofree char *complaint =
        g_strdup_printf("could not publish %s%s (%s)", d->options->mountpoint, path, why);

    kept_bytes[uid != 0] += MAX(bytes.len, (size_t)FILE_BYTES_MIN);
    if (kept_bytes[uid != 0] > KEPT_BYTES_MAX) {
        log_line("%s, nor keep its bytes: %s", complaint, strerror(EDQUOT));
        return;
    }
    struct unsent *unsent = g_malloc(sizeof *unsent + bytes.len);

    *unsent = (struct unsent){g_steal_pointer(&complaint), bytes.len};
    if (bytes.len > 0)
        memcpy(unsent->bytes, bytes.at, bytes.len);
    daemon_run_job(d, save_and_log, unsent, NULL);
}
