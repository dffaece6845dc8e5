/* settings.c: TREE_SET, which stores one of the cluster's settings (enum tree_setting). */
#include "server/tree/ops/ops.h"

struct bytes tree_setting(const struct tree *t, enum tree_setting setting)
{
    const struct record *row = row_by_key(t, RECORD_SETTING, setting);
    return row ? row->setting.value : (struct bytes){0};
}

uint64_t number_from_text(struct bytes text)
{
    uint64_t quota = 0;

    for (size_t i = 0; i < text.len; i++) {
        if (text.at[i] < '0' || text.at[i] > '9' || quota > INT64_MAX / 10)
            return 0;
        quota = quota * 10 + (uint64_t)(text.at[i] - '0');
    }
    return quota;
}

uint64_t setting_container_patience_ms(const struct tree *t)
{
    uint64_t set_ms = number_from_text(tree_setting(t, TREE_CONTAINER_PATIENCE));
    return set_ms > 0 ? set_ms : TREE_CONTAINER_PATIENCE_MS;
}

uint64_t setting_ending_step(const struct tree *t)
{
    uint64_t step = number_from_text(tree_setting(t, TREE_ENDING_STEP));

    if (tree_rules(t) < 2)
        return UINT64_MAX;
    return step > 0 ? step : TREE_ENDING_STEP_DEFAULT;
}

static void mark_subtree(struct tree *t, struct node_record *node, uint64_t flag)
{
    struct node_record child = {0};

    node->flags = (node->flags & ~(uint64_t)NODE_IN_ZK) | flag;
    node->attribute_zxid = t->counters.zxid;
    journal_put_node(t, node, (struct bytes){0}, COORD_ATTRIBUTED);
    while (tree_next_child(t, node->id, child.name, &child))
        mark_subtree(t, &child, flag);
}

static int set_zk_root(struct tree *t, struct bytes path)
{
    struct node_record node;

    if (path.len == 0 || path.at[0] != '/')
        return -EINVAL;
    if (tree_node(t, t->counters.zk_root, &node))
        mark_subtree(t, &node, 0);
    int err = make_directories(t, path, &(struct node_record){.flags = NODE_IN_ZK}, &node);
    if (err != 0)
        return err;
    t->counters.zk_root = node.id;
    mark_subtree(t, &node, NODE_IN_ZK);
    return 0;
}

static bool is_number_if_needed(uint8_t setting, struct bytes value)
{
    if (setting == TREE_HISTORY_SIZE && bytes_equal(value, bytes_of_text("0")))
        return true;
    return setting == TREE_ZK_ROOT || number_from_text(value) != 0;
}

int setting_put(struct tree *t, uint8_t setting, struct bytes value)
{
    if (setting == 0 || setting >= TREE_SETTING_END || value.len > COORD_PATH_BYTES_MAX ||
        !is_number_if_needed(setting, value))
        return -EINVAL;
    if (value.len > 0 && bytes_equal(value, tree_setting(t, setting)))
        return 0;
    int err = setting == TREE_ZK_ROOT ? set_zk_root(t, value) : 0;
    if (err != 0)
        return err;
    journal_put(t, &(struct record){.table = RECORD_SETTING,
                                    .setting = {setting, t->counters.zxid, value}});
    journal_commit(t);
    if (t->observer.setting_changed)
        t->observer.setting_changed(t->observer_context, setting, value);
    return 0;
}
