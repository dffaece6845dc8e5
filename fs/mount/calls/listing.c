/* listing.c: readdir, in the order of names. It copies a page of entries at a time and goes on
 * after the page's last name: so a directory that fits a page is seen at one moment, the start of
 * a huge one is cheap, and changes meanwhile make it skip or repeat nothing. */
#include "fs/mount/calls/calls.h"

enum { PAGE_ENTRIES = 1024 };

struct entry {
    const char *name;
    uint64_t number;
    mode_t type;
};

struct listing_page {
    size_t first; /* The offset of its first entry. */
    bool last;
    GArray *entries;
    GStringChunk *names;
};

static void add(struct listing_page *page, const char *name, uint64_t number, mode_t type)
{
    struct entry entry = {g_string_chunk_insert(page->names, name), number, type};

    g_array_append_val(page->entries, entry);
}

static GTreeNode *first_after(GTree *names, const char *name)
{
    return names ? g_tree_upper_bound(names, name) : NULL;
}

static const char *earlier(const char *name, GTreeNode *candidate)
{
    return candidate && (!name || strcmp(g_tree_node_key(candidate), name) < 0)
               ? g_tree_node_key(candidate)
               : name;
}

static bool is_named(GTreeNode *candidate, const char *name)
{
    return candidate && strcmp(g_tree_node_key(candidate), name) == 0;
}

/* Merges the children, this host's unpublished files and @data. */
static void add_names_after(struct listing_page *page, const struct inode *dir, const char *after)
{
    GTreeNode *child = first_after(dir->node->children, after),
              *unborn = first_after(dir->unborn, after);
    const char *data =
        dir->node->stat.size > 0 && strcmp(after, COORD_NAME_DATA) < 0 ? COORD_NAME_DATA : NULL;

    for (const char *name; (name = earlier(earlier(data, child), unborn));) {
        const struct node *node = NULL;

        if (page->entries->len == PAGE_ENTRIES) {
            page->last = false;
            return;
        }
        if (is_named(unborn, name)) {
            node = ((const struct inode *)g_tree_node_value(unborn))->node;
            unborn = g_tree_node_next(unborn);
        }
        if (is_named(child, name)) {
            node = g_tree_node_value(child);
            child = g_tree_node_next(child);
        }
        if (node)
            add(page, name, node->stat.id, kind_type(node->stat.kind));
        else
            add(page, g_steal_pointer(&data), inode_number(dir->node, ROLE_DATA, 0), S_IFREG);
    }
}

static void turn_page(struct listing_page *page, const struct inode *dir, bool from_start)
{
    const struct node *node = dir->node;
    GArray *entries = page->entries;
    g_autofree char *after =
        g_strdup(from_start ? "" : g_array_index(entries, struct entry, entries->len - 1).name);

    page->first = from_start ? 0 : page->first + entries->len;
    page->last = true;
    g_array_set_size(entries, 0);
    g_string_chunk_clear(page->names);
    if (from_start) {
        add(page, ".", inode_number(node, dir->role, dir->boxes), S_IFDIR);
        add(page, "..",
            dir->role == ROLE_NODE && node->parent ? node->parent->stat.id : node->stat.id,
            S_IFDIR);
    }
    if (dir->role == ROLE_NODE)
        add_names_after(page, dir, after);
}

void call_opendir(struct request *r)
{
    struct listing_page *page = g_new0(struct listing_page, 1);

    page->entries = g_array_new(FALSE, FALSE, sizeof(struct entry));
    page->names = g_string_chunk_new(PAGE_ENTRIES);
    r->file.fh = GPOINTER_TO_SIZE(page);
    fuse_reply_open(r->fuse, &r->file);
    request_end(r);
}

void call_releasedir(struct request *r)
{
    struct listing_page *page = GSIZE_TO_POINTER(r->file.fh);

    g_array_unref(page->entries);
    g_string_chunk_free(page->names);
    g_free(page);
    request_reply(r, 0);
}

void call_readdir(struct request *r)
{
    struct listing_page *page = GSIZE_TO_POINTER(r->file.fh);

    if (!request_may_read(r) || !request_await(r, mirror_list(&r->mount->mirror, r->inode->node)))
        return;
    if (r->offset == 0 || r->offset < page->first || (page->entries->len == 0 && !page->last))
        turn_page(page, r->inode, true);
    while (r->offset >= page->first + page->entries->len && !page->last)
        turn_page(page, r->inode, false);

    buffer_reserve(&r->data, r->size);
    for (size_t i = r->offset - page->first; i < page->entries->len; i++) {
        const struct entry *entry = &g_array_index(page->entries, struct entry, i);
        struct stat attributes = {.st_ino = entry->number, .st_mode = entry->type};
        size_t room = r->size - r->data.len;
        size_t len = fuse_add_direntry(r->fuse, (char *)r->data.at + r->data.len, room, entry->name,
                                       &attributes, (off_t)(page->first + i + 1));
        if (len > room)
            break;
        r->data.len += len;
    }
    request_reply_bytes(r, buffer_bytes(&r->data));
}
