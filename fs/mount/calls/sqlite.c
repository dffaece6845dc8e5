/* sqlite.c: keeps SQLite out of WAL mode. Its processes would coordinate through a shared mapping,
 * which hosts cannot share and the kernel never tells us about, and would corrupt the database. */
#include "fs/mount/calls/steps.h"

/* From SQLite's description of its file format. */
static const char MAGIC[] = "SQLite format 3";
enum { WRITE_VERSION_AT = 18, VERSION_WITH_WAL = 2 };

/* Refusing this write leaves the database as it was, in a mode that works. */
bool sqlite_turns_on_wal(size_t offset, struct bytes written)
{
    return offset == 0 && written.len > WRITE_VERSION_AT &&
           memcmp(written.at, MAGIC, sizeof MAGIC) == 0 &&
           written.at[WRITE_VERSION_AT] == VERSION_WITH_WAL;
}

/* A database that was copied here in WAL mode locks DB-shm before it maps it, beside DB-wal. */
bool sqlite_is_wal_index(const struct file *file)
{
    const struct node *node = file->node;
    const char *name = file->birth ? file->birth->creation.name : node->name;
    const struct node *parent = file->birth ? file->birth->creation.dir->node : node->parent;
    const struct file *dir = parent ? file_find(parent, ROLE_NODE, 0) : NULL;

    if (!dir || !g_str_has_suffix(name, "-shm"))
        return false;
    g_autofree char *log_name = g_strdup_printf("%.*s-wal", (int)(strlen(name) - 4), name);
    struct file *log = file_ref_child(dir, log_name);

    file_unref(log);
    return log != NULL;
}
