/* listing.c: readdir, in the order of names. It copies a page of entries at a time and goes on
 * after the page's last name: so a directory that fits a page is seen at one moment, the start of
 * a huge one is cheap, and changes meanwhile make it skip or repeat nothing. */
#include "fs/mount/calls/steps.h"

enum { PAGE_ENTRIES = 1024, ENTRY_BYTES_MAX = sizeof(struct listed) + COORD_NAME_BYTES_MAX + 1 };

struct listing_page {
    size_t first; /* The offset of its first entry. */
    bool last;
    GArray *entries;
    GStringChunk *names;
};

static void add(struct listing_page *page, const char *name, uint64_t number, mode_t type)
{
    struct listed entry = {g_string_chunk_insert(page->names, name), number, type};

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
static void add_names_after(struct listing_page *page, const struct file *dir, const char *after)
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
            node = ((const struct file *)g_tree_node_value(unborn))->node;
            unborn = g_tree_node_next(unborn);
        }
        if (is_named(child, name)) {
            node = g_tree_node_value(child);
            child = g_tree_node_next(child);
        }
        if (node)
            add(page, name, node->stat.id, kind_type(node->stat.kind));
        else
            add(page, g_steal_pointer(&data), file_number(dir->node, ROLE_DATA, 0), S_IFREG);
    }
}

static void turn_page(struct listing_page *page, const struct file *dir, bool from_start)
{
    const struct node *node = dir->node;
    GArray *entries = page->entries;
    g_autofree char *after =
        g_strdup(from_start ? "" : g_array_index(entries, struct listed, entries->len - 1).name);

    page->first = from_start ? 0 : page->first + entries->len;
    page->last = true;
    g_array_set_size(entries, 0);
    g_string_chunk_clear(page->names);
    if (from_start) {
        add(page, ".", file_number(node, dir->role, dir->boxes), S_IFDIR);
        add(page, "..",
            dir->role == ROLE_NODE && node->parent ? node->parent->stat.id : node->stat.id,
            S_IFDIR);
    }
    if (dir->role == ROLE_NODE)
        add_names_after(page, dir, after);
}

static struct listing_page *page_of(struct handle *handle)
{
    if (!handle->page) {
        handle->page = g_new0(struct listing_page, 1);
        handle->page->entries = g_array_new(FALSE, FALSE, sizeof(struct listed));
        handle->page->names = g_string_chunk_new(PAGE_ENTRIES);
    }
    return handle->page;
}

void listing_close(struct handle *handle)
{
    if (!handle->page)
        return;
    g_array_unref(handle->page->entries);
    g_string_chunk_free(handle->page->names);
    g_clear_pointer(&handle->page, g_free);
}

void call_readdir(struct request *r)
{
    struct listing_page *page = page_of(r->handle);
    size_t offset = r->call.offset;

    if (!request_may_read(r) ||
        !request_await(r, mirror_list(&r->mount->cluster.mirror, r->file->node)))
        return;
    if (offset == 0 || offset < page->first || (page->entries->len == 0 && !page->last))
        turn_page(page, r->file, true);
    while (offset >= page->first + page->entries->len && !page->last)
        turn_page(page, r->file, false);
    handle_charge(r->handle, page->entries->len * ENTRY_BYTES_MAX);

    size_t skipped = MIN(offset - page->first, page->entries->len);
    request_send(r,
                 &(struct reply){REPLY_LISTING,
                                 .listing = {&g_array_index(page->entries, struct listed, skipped),
                                             page->entries->len - skipped, offset, r->call.size}});
}
