/* read_ahead.h: `grep -r` and `find` take a directory's entries one at a time, and would wait for a
 * round trip at each. Once a few in a row have been needed, the mount asks for the next ones too.
 */
#pragma once

#include "fs/mount/inodes/file.h"

/* As mirror_list() for a directory, and mirror_fetch() for a regular file. What is read ahead stays
 * in the cache for as long as this file does. */
int load_and_read_ahead(struct file *file);
