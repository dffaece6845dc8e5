#include "fs/cli/run/render.h"

#include "fs/cli/io/path.h"
#include "fs/cli/io/report.h"
#include "fs/cli/io/stream.h"
#include "fs/cli/read/node.h"
#include "lib/base.h"
#include "lib/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define OUTPUT_VARIABLE "COORD_OUTPUT"

enum { OUTPUT_MIB_MAX = 64, OUTPUT_BYTES_MAX = OUTPUT_MIB_MAX << 20 };

/* The file to replace. */
struct target {
    char *path, *directory;
    char *marker; /* The file that exists while --then is due. */
    const char *name;
};

/* Returns the absolute path that `path` leads to, although that file may not exist yet. A rename
 * onto a symlink would replace the symlink. */
static char *follow_symlinks(const char *path)
{
    char *real = realpath(path, NULL), link[PATH_MAX];
    bool is_missing = !real && errno == ENOENT; /* So the symlinks form no loop. */

    if (real)
        return real;
    char *absolute = text_absolute_path(path);
    ssize_t len = is_missing ? readlink(absolute, link, sizeof link) : -1;
    if (len <= 0)
        return absolute;
    int directory_len = link[0] == '/' ? 0 : (int)(path_last_name(absolute) - absolute);
    char *next = text_format("%.*s%.*s", directory_len, absolute, (int)len, link);
    real = follow_symlinks(next);
    free(next);
    free(absolute);
    return real;
}

static struct target target_of(const char *path)
{
    struct target target = {.path = follow_symlinks(path)};

    target.name = path_last_name(target.path);
    target.directory = text_format("%.*s", (int)(target.name - target.path), target.path);
    target.marker = text_format("%s.%s.then-due", target.directory, target.name);
    return target;
}

static bool has_content(const char *path, struct bytes content)
{
    struct buffer present = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_equal = fd >= 0 && stream_read(fd, content.len, &present) == 0 &&
                    bytes_equal(buffer_bytes(&present), content);

    node_close(&fd);
    buffer_free(&present);
    return is_equal;
}

/* The candidate gets the old file's mode, and its owner as far as this user may give files away. */
static int write_candidate(int fd, const char *old_path, struct bytes content)
{
    struct stat old;
    mode_t mask = umask(0);

    umask(mask);
    if (stat(old_path, &old) != 0)
        old.st_mode = DEFFILEMODE & ~mask;
    else if (!S_ISREG(old.st_mode))
        return S_ISDIR(old.st_mode) ? -EISDIR : -EINVAL;
    else if (fchown(fd, old.st_uid, old.st_gid) != 0 && fchown(fd, (uid_t)-1, old.st_gid) != 0)
        log_line("%s: cannot keep its group: %s", old_path, strerror(errno));
    int error = stream_write(fd, content);
    if (error == 0 && (fchmod(fd, old.st_mode & ALLPERMS) != 0 || fsync(fd) != 0))
        error = -errno;
    return error;
}

static int open_and_sync(const char *path, int flags)
{
    int fd = open(path, flags | O_CLOEXEC, DEFFILEMODE);
    int error = fd >= 0 && fsync(fd) == 0 ? 0 : -errno;

    node_close(&fd);
    return error;
}

static int install(const struct render *render, const struct target *target, const char *candidate)
{
    int error = render->then ? open_and_sync(target->marker, O_WRONLY | O_CREAT | O_NOFOLLOW) : 0;

    if (error == 0 && rename(candidate, target->path) != 0)
        error = -errno;
    return error != 0 ? error : open_and_sync(target->directory, O_RDONLY);
}

static struct command run_script(const char *script, const char *output)
{
    struct command command = {.script = script};

    setenv(OUTPUT_VARIABLE, output, 1);
    command_run(&command);
    unsetenv(OUTPUT_VARIABLE);
    return command;
}

/* The candidate's name hides it from globs, and keeps the extension for checkers that need it. */
static struct command replace(const struct render *render, const struct target *target,
                              struct bytes content)
{
    char *candidate = text_format("%s.XXXXXX-%s", target->directory, target->name);
    int fd = mkostemps(candidate, (int)strlen(target->name) + 1, O_CLOEXEC);
    int error = fd < 0 ? -errno : write_candidate(fd, target->path, content);
    struct command outcome = {0};

    if (fd >= 0 && close(fd) != 0 && error == 0)
        error = -errno;
    if (error == 0 && render->check)
        outcome = run_script(render->check, candidate);
    if (outcome.status != 0)
        log_line("%s: left as it was: the check fails with status %d", render->path,
                 outcome.status);
    if (error == 0 && command_succeeded(&outcome))
        error = install(render, target, candidate);
    if (fd >= 0 && (error != 0 || !command_succeeded(&outcome)))
        unlink(candidate);
    if (error != 0) {
        log_line("%s: cannot replace it: %s", render->path, strerror(-error));
        outcome.status = EXIT_FAILURE;
    }
    free(candidate);
    return outcome;
}

static struct command generate(const struct render *render, struct buffer *output)
{
    struct command generator = {
        .argv = render->generator, .output = output, .output_bytes_max = OUTPUT_BYTES_MAX};
    uint64_t disturbances = waiter_disturbances();

    command_run(&generator);
    if (generator.output_error != 0) {
        log_line("%s: left as it was: the output is over %d MiB", render->path, OUTPUT_MIB_MAX);
        generator.status = EXIT_FAILURE;
    } else if (waiter_disturbances() != disturbances || !waiter_is_connected()) {
        /* A shell takes a directory that it cannot list for an empty one, and goes on. */
        log_line("%s: left as it was: the mount lost its server meanwhile", render->path);
        generator.status = EXIT_NO_SERVICE;
    } else if (generator.status != 0 && generator.stop_signal == 0) {
        log_line("%s: left as it was: the command fails with status %d", render->path,
                 generator.status);
    }
    return generator;
}

struct command render_once(const struct render *render)
{
    struct buffer output = {0};
    struct command outcome = generate(render, &output);
    struct target target = target_of(render->path);

    if (command_succeeded(&outcome) && !has_content(target.path, buffer_bytes(&output)))
        outcome = replace(render, &target, buffer_bytes(&output));
    if (render->then && outcome.stop_signal == 0 && access(target.marker, F_OK) == 0) {
        struct command then = run_script(render->then, target.path);
        if (command_succeeded(&then))
            unlink(target.marker);
        else
            outcome = then;
        if (then.status != 0)
            log_line("%s: --then fails with status %d", render->path, then.status);
    }
    buffer_free(&output);
    outcome.output = NULL;
    free(target.path);
    free(target.directory);
    free(target.marker);
    return outcome;
}
