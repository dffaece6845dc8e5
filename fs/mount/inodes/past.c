#include "fs/mount/inodes/past.h"
#include "fs/control.h"

#include <inttypes.h>
#include <xxhash.h>

GHashTable *pasts_new(void)
{
    return g_hash_table_new(g_str_hash, g_str_equal);
}

static void leave_table(struct past *past)
{
    if (past->table)
        g_hash_table_remove(g_steal_pointer(&past->table), past->key);
}

struct file *past_ref(struct cluster *c, GHashTable *pasts, uint64_t dir_inode, const char *name,
                      const struct past_subject *subject)
{
    g_autofree char *key = g_strdup_printf("%" PRIu64 "/%s", dir_inode, name);
    struct file *file = g_hash_table_lookup(pasts, key);

    if (file && file->past->zxid == subject->zxid && strcmp(file->past->path, subject->path) == 0)
        return file_ref(file);
    if (file)
        leave_table(file->past);

    struct past *past = g_new(struct past, 1);
    *past = (struct past){.node.stat = subject->stat,
                          .kind = subject->kind,
                          .zxid = subject->zxid,
                          .path = g_strdup(subject->path),
                          .table = pasts,
                          .key = g_steal_pointer(&key)};
    file = g_new(struct file, 1);
    *file = (struct file){.cluster = c, .node = &past->node, .role = subject->role, .past = past};
    past->node.files = file;
    g_hash_table_insert(pasts, past->key, file);
    return file_ref(file);
}

void past_free(struct past *past)
{
    leave_table(past);
    g_free(past->key);
    g_free(past->path);
    g_free(past);
}

uint64_t past_number(uint64_t zxid, const char *path, const char *name,
                     const struct coord_stat *stat)
{
    g_autofree char *whole = g_strconcat(path, *path && *name ? "/" : "", name, NULL);
    bool is_directory = stat->kind == COORD_DIRECTORY && strcmp(name, COORD_NAME_DATA) != 0;
    uint64_t hash = XXH3_64bits_withSeed(whole, strlen(whole), is_directory ? zxid : stat->mzxid);

    return CONTROL_PAST_NUMBER_BIT | (hash ^ stat->id) % CONTROL_PAST_NUMBER_BIT;
}
