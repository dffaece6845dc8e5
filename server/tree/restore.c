/* restore.c: TREE_RESTORE, the first entry of a cluster that starts from a backup. The old cluster
 * may have gone on after the backup, so ids and sequence numbers jump past any that it gave out. */
#include "server/tree/ops/edit.h"

enum { RESTORE_ID_JUMP_BITS = 44 };

int restore_apply(struct tree *t, uint64_t jump)
{
    uint64_t next_id = t->counters.next_id + (UINT64_C(1) << RESTORE_ID_JUMP_BITS);

    if (next_id >= NODE_ID_END || jump > INT64_MAX - t->counters.jump)
        return -EOVERFLOW;
    for (const struct session_record *s; (s = tree_next_session(t, 0));) {
        session_end(t, s->id, false);
        journal_commit(t);
    }
    for (uint64_t id = 0; map_seek(&t->rows[RECORD_CLIENT], &id);)
        client_forget(t, id);
    t->counters.next_id = next_id;
    t->counters.jump += jump;
    t->counters.jump_zxid = t->counters.zxid;
    return 0;
}
