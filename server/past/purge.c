/* purge.c: a purge takes the data from every version that was ever at or below a path, and leaves
 * the rest of each. Many directories may have had one path in turn, so each step has a set of
 * them. */
#include "server/past/state.h"
#include "server/tree/maps.h"
#include "server/tree/path.h"

/* Visits the versions in the selected rows. It adds those that are directories to the set, and
 * takes their data away if `purges`. */
static void visit(struct past_store *s, sqlite3_stmt *select, bool purges, struct set *directories)
{
    g_autoptr(GArray) rows = runs_select(s, select);
    struct past_run run = {0};

    for (unsigned row = 0; row < rows->len && s->db.error == 0; row++) {
        uint64_t purged_id = 0;

        runs_load(s, g_array_index(rows, uint64_t, row), &run);
        for (unsigned i = 0; i < run.versions->len; i++) {
            struct past_version *v = past_run_at(&run, i);

            if (v->kind == COORD_DIRECTORY)
                set_add(directories, v->id);
            if (!purges || v->id == 0)
                continue;
            if (v->id != purged_id)
                values_remove(s, v->id, 0, INT64_MAX);
            purged_id = v->id;
            if (v->size > 0)
                v->flags = (v->flags & ~(uint64_t)(PAST_INLINE | PAST_OWNS_VALUE)) | PAST_PURGED;
        }
        if (purged_id != 0)
            runs_save(s, &run);
    }
    runs_free(&run);
}

/* One step down a path: replaces the set by the directories that have ever had `name` in any
 * directory of the set. */
static void descend(struct past_store *s, struct set *directories, struct bytes name, bool purges)
{
    struct set next = {0};

    for (uint64_t id = 0; set_seek(directories, &id); id++)
        visit(s, past_sql_at(s, SQL_RUNS_OF_PLACE, (struct past_place){id, name}, 0), purges,
              &next);
    set_free(directories);
    *directories = next;
}

void purge_run(struct past_store *s, const struct past_purge *purge)
{
    struct reader way = reader_of(purge->way), below = reader_of(purge->below);
    struct set directories = {0}, done = {0};
    struct bytes name;

    if (purge->path.len == 0)
        visit(s, PAST_SQL(s, SQL_RUNS_OF_DIRECTORY, 0), true, &directories);
    for (struct path_walk walk = path_walk_of(purge->path); path_walk_next(&walk, &name);) {
        if (reader_has_more(&way))
            set_add(&directories, reader_u64(&way));
        descend(s, &directories, name, walk.done);
    }
    while (reader_has_more(&below))
        set_add(&directories, reader_u64(&below));
    for (uint64_t id = 0; set_seek(&directories, &id); id = 0) {
        set_remove(&directories, id);
        if (set_add(&done, id))
            visit(s, PAST_SQL(s, SQL_RUNS_OF_DIRECTORY, id), true, &directories);
    }
    set_free(&done);
}
