/* pacing.h: keeps a large write from delaying the log.
 * A sync waits for all that the disk has yet to store, other files' blocks too. So a database that
 * writes much at once syncs as it goes, and each of those takes only a moment. */
#pragma once

/* The name of a SQLite VFS that does so, over the default one. */
const char *pacing_vfs(void);
