/* recovery.h: goes on with a kernel's mount whose daemon has crashed, from that daemon's notes
 * (inodes/notes.h). The cache starts as watchers last heard of it and without any bytes, so the
 * first connection reports the difference, as after any outage. Of the open files only directories
 * go on. */
#pragma once

#include "fs/mount/calls/mount.h"

struct found_note {
    uint32_t number;
    struct bytes bytes;
};

/* Call in place of mount_attach(), on a mount that has only been started. `crashes` counts this one
 * too. Calls wait for the cluster until `awaited_until_ms`. */
void mount_recover(struct mount *m, const GArray *found_notes, uint32_t crashes,
                   int64_t awaited_until_ms);
