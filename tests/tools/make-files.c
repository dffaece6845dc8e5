/* make-files DIR FIRST LAST: writes the files FIRST to LAST, each holding its own name, from
 * enough processes at once to fill the servers' batches. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WRITERS = 16 };

static void make_file(long number)
{
    char name[32];
    int fd;

    snprintf(name, sizeof name, "%ld", number);
    fd = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (fd < 0 || dprintf(fd, "%s\n", name) < 0 || close(fd) < 0)
        err(1, "%s", name);
}

int main(int argc, char **argv)
{
    int failures = 0;

    if (argc != 4)
        errx(2, "usage: DIR FIRST LAST");
    if (chdir(argv[1]) < 0)
        err(1, "%s", argv[1]);
    for (int writer = 0; writer < WRITERS; writer++) {
        pid_t pid = fork();

        if (pid < 0)
            err(1, "fork");
        if (pid > 0)
            continue;
        for (long number = atol(argv[2]) + writer; number <= atol(argv[3]); number += WRITERS)
            make_file(number);
        _exit(0);
    }
    for (int status; wait(&status) > 0;)
        failures += status != 0;
    return failures > 0;
}
