/* copy_file.h: the SQLite file that stores a mount's kept copy. Each save is one transaction, and
 * checksums cover all of the file's content. A replaced value leaves no trace in it. */
#pragma once

#include "fs/mount/kernel/daemon.h"

/* Exits if the state directory is not private, or another mount has the file. */
void copy_file_open(struct daemon *d);
/* Call before the first connection. Gives the mount the copy, if it is sound and this cluster's. */
void copy_file_restore(struct daemon *d);
/* For an upgraded daemon, whose mount has its cache already. Like the two above, it does nothing
 * without -o keep. */
void copy_file_reopen(struct daemon *d);

void copy_file_load(struct host *host, struct copy_job *load);
void copy_file_save(struct host *host, struct copy_job *save);

/* Call once all jobs have ended. Lets the next daemon have the file. */
void copy_file_close(struct daemon *d);
