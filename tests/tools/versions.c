/* versions: changes a file, or checks that every read of it gets one whole version.
 * A rewritten version is one byte value repeated, and that value fixes its size, from 1 byte to
 * 1 MiB. An appended record is as long as the value that it repeats, and version N has N of them.
 *
 *   versions write FILE FIRST LAST      writes versions FIRST to LAST, in pieces
 *   versions append FILE COUNT          appends that many records, through one descriptor
 *   versions read|sendfile|mmap FILE LAST [appended|removed]
 *                                       reads until it meets LAST; prints each version met */
#include "lib/base.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SIZE_MAX_BYTES = 1 << 20, PIECE_BYTES = 50000 };

static const size_t sizes[] = {1, SIZE_MAX_BYTES, 100, 4097, 300000, 4096, 257, 70000, 70000};
static unsigned char bytes[SIZE_MAX_BYTES + PIECE_BYTES];

static bool may_be_missing;

static size_t size_of(int version)
{
    return sizes[(size_t)version % COUNT(sizes)];
}

static long checked(long result, const char *call)
{
    if (result < 0)
        err(1, "%s", call);
    return result;
}

static void write_version(const char *path, int version)
{
    int fd = (int)checked(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666), "open");

    memset(bytes, version, PIECE_BYTES);
    for (size_t left = size_of(version); left > 0;)
        left -= (size_t)checked(write(fd, bytes, MIN(left, PIECE_BYTES)), "write");
    checked(close(fd), "close");
}

static void append_records(const char *path, int count)
{
    int fd = (int)checked(open(path, O_WRONLY | O_APPEND), "open");

    while (count-- > 0) {
        int value = g_random_int_range(1, UCHAR_MAX);

        memset(bytes, value, (size_t)value);
        checked(write(fd, bytes, (size_t)value), "write");
    }
    checked(close(fd), "close");
}

static size_t by_read(int fd)
{
    size_t len = 0, got = 1;

    for (; got > 0 && len <= SIZE_MAX_BYTES; len += got)
        got = (size_t)checked(read(fd, bytes + len, PIECE_BYTES), "read");
    return len;
}

static size_t by_sendfile(int fd)
{
    int copy = (int)checked(memfd_create("copy", 0), "memfd_create");
    size_t len;

    while (checked(sendfile(copy, fd, NULL, SIZE_MAX_BYTES), "sendfile") > 0)
        continue;
    len = (size_t)checked(pread(copy, bytes, sizeof bytes, 0), "pread");
    close(copy);
    return len;
}

/* The kernel does the copying, so a page that has gone shortens the result instead of raising
 * SIGBUS. */
static size_t by_mmap(int fd)
{
    int copy = (int)checked(memfd_create("copy", 0), "memfd_create");
    struct stat st;
    ssize_t len;
    void *map;

    checked(fstat(fd, &st), "fstat");
    map = mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (map == MAP_FAILED)
        err(1, "mmap");
    len = write(copy, map, (size_t)st.st_size);
    munmap(map, (size_t)st.st_size);
    len = checked(pread(copy, bytes, (size_t)MAX(len, 0), 0), "pread");
    close(copy);
    return (size_t)len;
}

static int check_rewritten(size_t len, size_t stated)
{
    if (len != size_of(bytes[0]))
        errx(1, "read %zu bytes of version %d, which has %zu", len, bytes[0], size_of(bytes[0]));
    if (memcmp(bytes, bytes + 1, len - 1) != 0)
        errx(1, "version %d is mixed with another", bytes[0]);
    if (stated != len)
        errx(1, "fstat says %zu for version %d of %zu", stated, bytes[0], len);
    return bytes[0];
}

static int check_appended(size_t len, size_t stated)
{
    int records = 0;

    for (size_t at = 0; at < len; at += bytes[at], records++)
        if (bytes[at] == 0 || at + bytes[at] > len ||
            memcmp(bytes + at, bytes + at + 1, bytes[at] - 1U) != 0)
            errx(1, "the record at %zu of %zu bytes is not whole", at, len);
    if (stated < len)
        errx(1, "fstat says %zu after %zu bytes were read", stated, len);
    return records;
}

typedef size_t reader(int fd);
/* Takes the length of `bytes` and what fstat said afterwards. Returns the version. */
typedef int checker(size_t len, size_t stated);

/* Returns the version, or 0 if there was none. */
static int read_version(const char *path, reader *read_all, checker *check)
{
    int fd = open(path, O_RDONLY);
    struct stat st;

    if (fd < 0 && errno == ENOENT && may_be_missing)
        return 0;
    size_t len = read_all((int)checked(fd, "open"));
    checked(fstat(fd, &st), "fstat");
    close(fd);
    return check(len, (size_t)st.st_size);
}

static void read_until(const char *path, int last, reader *read_all, checker *check)
{
    for (int newest = 0; newest != last;) {
        int version = read_version(path, read_all, check);

        if (version != 0 && version < newest)
            errx(1, "went back from version %d to %d", newest, version);
        if (version > newest)
            printf("%d\n", newest = version);
    }
}

static reader *reader_named(const char *name)
{
    return strcmp(name, "read") == 0       ? by_read
           : strcmp(name, "sendfile") == 0 ? by_sendfile
           : strcmp(name, "mmap") == 0     ? by_mmap
                                           : NULL;
}

int main(int argc, char **argv)
{
    bool appended = argc == 5 && strcmp(argv[4], "appended") == 0;

    may_be_missing = argc == 5 && strcmp(argv[4], "removed") == 0;
    setlinebuf(stdout);
    if (argc == 5 && strcmp(argv[1], "write") == 0) {
        for (int version = atoi(argv[3]); version <= atoi(argv[4]); version++)
            write_version(argv[2], version);
    } else if (argc == 4 && strcmp(argv[1], "append") == 0) {
        append_records(argv[2], atoi(argv[3]));
    } else if ((argc == 4 || appended || may_be_missing) && reader_named(argv[1])) {
        read_until(argv[2], atoi(argv[3]), reader_named(argv[1]),
                   appended ? check_appended : check_rewritten);
    } else {
        errx(2, "usage: write FILE FIRST LAST, append FILE COUNT, "
                "or read|sendfile|mmap FILE LAST [appended|removed]");
    }
    return 0;
}
