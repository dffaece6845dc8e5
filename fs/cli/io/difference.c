#include "fs/cli/io/difference.h"

#include "fs/cli/io/stream.h"
#include "lib/text.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DIFF_TROUBLE = 2 };

/* Copies the value into a new descriptor, and returns a path at which a child can read it, for the
 * caller to free. Sets *error unless that is set already. */
static char *copy_for_child(struct bytes value, int *fd, int *error)
{
    *fd = memfd_create("value", 0);
    if (*error == 0)
        *error = *fd < 0 ? -errno : stream_write(*fd, value);
    return text_format("/dev/fd/%d", *fd);
}

int difference_print(const char *old_label, struct bytes old, const char *new_label,
                     struct bytes new)
{
    int error = 0, old_fd, new_fd, status = 0;
    char *old_path = copy_for_child(old, &old_fd, &error),
         *new_path = copy_for_child(new, &new_fd, &error);
    const char *words[] = {"diff",    "-u",     "--label", old_label, "--label",
                           new_label, old_path, new_path,  NULL};
    pid_t child;

    if (error == 0 && fflush(stdout) != 0)
        error = -errno;
    if (error == 0)
        error = -posix_spawnp(&child, words[0], NULL, NULL, (char **)words, environ);
    if (error == 0 && waitpid(child, &status, 0) > 0 && WIFEXITED(status) &&
        WEXITSTATUS(status) >= DIFF_TROUBLE)
        error = -EIO;
    close(old_fd);
    close(new_fd);
    free(old_path);
    free(new_path);
    return error;
}
