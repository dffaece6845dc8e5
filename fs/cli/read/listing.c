#include "fs/cli/read/listing.h"

#include "fs/cli/read/node.h"

#include <coord/limits.h>

#include <errno.h>
#include <fcntl.h>
#include <sys/types.h>

void listing_open(struct listing *listing, int dir)
{
    listing->fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    listing->error = listing->fd < 0 ? -errno : 0;
    listing->at = listing->len = 0;
}

const struct dirent64 *listing_next(struct listing *listing)
{
    while (listing->error == 0) {
        if (listing->at == listing->len) {
            ssize_t len = getdents64(listing->fd, listing->entries, sizeof listing->entries);
            if (len <= 0) {
                listing->error = len < 0 ? -errno : 0;
                break;
            }
            listing->at = 0;
            listing->len = (size_t)len;
        }
        const struct dirent64 *child = (const void *)(listing->entries + listing->at);
        const char *name = child->d_name;
        listing->at += child->d_reclen;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && strcmp(name, COORD_NAME_DATA) != 0)
            return child;
    }
    return NULL;
}

int listing_close(struct listing *listing)
{
    node_close(&listing->fd);
    return listing->error;
}
