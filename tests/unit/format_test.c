/* The released formats, as docs/formats.md lists them. Each test builds a sample of one and
 * compares its fingerprint with the release's. Other tests show that what is written is read back,
 * so a change that passes here still reads what older versions wrote. Never edit a sample or its
 * fingerprint: add another. */
#include "tests/unit/tree_fixture.h"

#include "lib/codec/node_codec.h"
#include "server/zab/batch.h"
#include "server/zab/members.h"
#include "server/zab/message.h"

#include <coord/wire.h>
#include <xxhash.h>

#define assert_fingerprint(sample, expected)                                \
    do {                                                                    \
        assert_int_equal(XXH3_64bits((sample).at, (sample).len), expected); \
        buffer_free(&(sample));                                             \
    } while (0)

static struct buffer entries, results, events;

static void note_entry(void *context)
{
    (void)context;
    buffer_sized(&entries, buffer_bytes(&f.entry));
    wire_result_put(&results, &f.outcome.result, WIRE_VERSION_FIRST);
}

static void note_event(void *context, const struct tree_change *change)
{
    (void)context;
    coord_event_encode(&events, &change->event, WIRE_VERSION_FIRST);
}

static void change_files(void)
{
    static const uint8_t large[2500] = {1, 2, 3};

    OK(&f.a, OP(TAKE_IDS, ""));
    OK(&f.a, MKDIR("d", .id = f.outcome.result.ops[0].stat.id + 7, .uid = 5, .gid = 6),
       MKFILE("d/large", .data = bytes_of(large, sizeof large)),
       MKFILE("d/job-", .flags = COORD_SEQUENTIAL),
       MKFILE("d/link", .node_kind = COORD_SYMLINK, .data = TEXT("large")),
       MKFILE("d/brief", .life = COORD_TIMED, .ttl_ms = 1), MKDIR("box", .life = COORD_CONTAINER),
       MKFILE("claim", .life = COORD_CLAIM), MKFILE("f", .flags = COORD_OPEN_EXISTING));
    OK(&f.a, OP(SET, "d/large", .flags = COORD_APPEND | COORD_IF_VERSION, .data = TEXT("tail")),
       OP(SET, "f", .flags = COORD_IF_MZXID, .mzxid = f.zxid, .data = TEXT("value")),
       OP(SET_ATTRIBUTES, "f", .mode = 0600, .uid = 7, .gid = 8, .atime_ns = -1, .mtime_ns = 9,
          .flags =
              COORD_SET_MODE | COORD_SET_UID | COORD_SET_GID | COORD_SET_ATIME | COORD_SET_MTIME),
       MOVE("f", "d/f", .flags = COORD_NO_REPLACE));
    OK(&f.a, OP(RESERVE, "kept", .life = COORD_CLAIM), OP(RESERVE, "freed"), OP(UNRESERVE, "freed"),
       OP(RESERVE, "used"), MKFILE("used", .flags = COORD_RESERVED),
       OP(CHECK, "claim", .flags = COORD_IF_OWNED), OP(CHECK, "none", .flags = COORD_IF_ABSENT),
       OP(REMOVE, "used", .flags = COORD_NOT_DIRECTORY));
    FAILS(ENOTEMPTY, &f.a, OP(REMOVE, "d", .flags = COORD_ONLY_DIRECTORY));
    FAILS(COORD_ECHANGED, &f.a, OP(CHECK, "d", .flags = COORD_IF_ID, .id = 3));
}

static void lock_and_expire(void)
{
    static const uint32_t groups[] = {8, 300};

    OK(&f.b, MKFILE("one", .life = COORD_REGISTRATION), MKFILE("two", .life = COORD_REGISTRATION),
       OP(LOCK, "d/f", .lock_token = 1, .pid = 42, .flags = COORD_NO_WAIT));
    uint64_t registration = node_at("one").id;
    OK(&f.b, OP(CHECK, "d/f", .flags = COORD_IF_FENCE, .fence = f.zxid));
    f.a.caller = (struct coord_caller){COORD_CALLER_USER, 7, COUNT(groups), groups, {0}};
    OK(&f.a, OP(LOCK, "d/f", .lock_token = 2, .flags = COORD_SHARED), OP(LOCK, "d/f"),
       OP(UNLOCK, "d/f", .lock_token = 3));
    end_session(&f.b, TREE_EXPIRE_SESSION);
    open_session(&f.b);
    OK(&f.b,
       MKFILE("one", .life = COORD_REGISTRATION, .flags = COORD_RESTORE, .restores = registration));
}

static void use_zookeeper_port(void)
{
    struct buffer acl = {0}, identities = {0}, nodes = {0};
    struct party zk = {0};

    acl_put_anyone(&acl, ACL_ALL);
    acl_put_identity(&identities, "ip", TEXT("127.0.0.1"));
    assert_int_equal(set_setting(TREE_ZK_ROOT, "/zk"), 0);
    open_session(&zk);
    zk.caller.identities = buffer_bytes(&identities);
    OK(&zk, OP(CREATE, "n", .acl = buffer_bytes(&acl), .flags = ZK_OP_NULL_DATA),
       OP(SET_ACL, "n", .acl = buffer_bytes(&acl)), OP(CHECK, "n"));
    FAILS(EBADE, &zk, OP(CHECK, "", .flags = ZK_OP_REFUSED, .refusal_errno = EBADE));
    tree_import_encode(&nodes, &(struct tree_import){TEXT("copy"), TEXT("data"), buffer_bytes(&acl),
                                                     false, 1, 2, 3, 4, 5, 6});
    assert_int_equal(apply((struct tree_entry){.kind = TREE_IMPORT, .value = buffer_bytes(&nodes)}),
                     0);
    assert_int_equal(apply((struct tree_entry){
                         .kind = TREE_MOVE_SESSION, .session = zk.session, .timeout_ms = 5000}),
                     0);
    FAILS(TREE_EMOVED, &zk, OP(CHECK, "n"));
    open_session(&zk);
    end_session(&zk, TREE_CLOSE_SESSION);
    buffer_free(&acl);
    buffer_free(&identities);
    buffer_free(&nodes);
}

static void cut_into(struct buffer *records)
{
    struct tree_cut *cut = tree_cut_all(f.tree);

    assert_true(tree_cut_step(cut, records, SIZE_MAX));
    tree_cut_end(cut, false);
}

TEST(a_log_builds_the_tree_that_it_always_did)
{
    struct buffer records = {0};

    f.applied = note_entry;
    tree_observe(f.tree, &(struct tree_observer){.changed = note_event}, NULL);
    assert_int_equal(set_setting(TREE_QUOTA, "1000000"), 0);
    change_files();
    lock_and_expire();
    use_zookeeper_port();
    f.now_ns += SECONDS(1);
    assert_int_equal(apply((struct tree_entry){.kind = TREE_SWEEP}), 0);
    cut_into(&records);
    assert_int_equal(apply((struct tree_entry){.kind = TREE_RESTORE, .jump = 1000}), 0);
    cut_into(&records);

    assert_fingerprint(entries, 0x38730f4124718095);
    assert_fingerprint(results, 0x74c00162f68f7827);
    assert_fingerprint(events, 0x314f7ce90481b9b8);
    assert_fingerprint(records, 0xe04b930679615623);
    assert_int_equal(tree_usage(f.tree).used_bytes, 3902);
}

TEST(a_log_of_the_second_rules_builds_the_tree_that_it_always_did)
{
    struct buffer records = {0};

    f.applied = note_entry;
    tree_observe(f.tree, &(struct tree_observer){.changed = note_event}, NULL);
    assert_int_equal(apply((struct tree_entry){.kind = TREE_RAISE_RULES, .rules = 2}), 0);
    OK(&f.a, MKFILE("f", .flags = COORD_ADMITTED),
       OP(RESERVE, "shared", .flags = COORD_OPEN_EXISTING),
       OP(RESERVE, "job-", .flags = COORD_SEQUENTIAL),
       OP(LOCK, "f", .flags = COORD_RANGE, .lock_token = 1, .lock_owner = 2, .range_start = 3,
          .range_end = 9));
    OK(&f.b, OP(LOCK, "f", .flags = COORD_RANGE | COORD_OPEN_FILE_LOCK, .lock_token = 1,
                .range_start = 5, .range_end = 5));
    OK(&f.a,
       OP(UNLOCK, "f", .flags = COORD_RANGE, .lock_owner = 2, .range_start = 4, .range_end = 6));
    cut_into(&records);

    assert_fingerprint(entries, 0x96753f86f496baa1);
    assert_fingerprint(results, 0x7897a219316dfd83);
    assert_fingerprint(events, 0x1d8a4bc48bf1a740);
    assert_fingerprint(records, 0xf86721229b3eabcc);
}

TEST(frames_of_the_second_version_keep_their_bytes)
{
    const struct coord_lock lock = {1, 2, 3, 4, true, true, 5, 6, 7, 8, .host = TEXT("host")};
    struct buffer out = {0};

    wire_put(&out, &(struct wire_frame){WIRE_RULES, .number = 2});
    wire_put(&out, &(struct wire_frame){WIRE_STATUS, .status = {.rules = 1, .speaks = 2}});
    wire_put(&out,
             &(struct wire_frame){
                 WIRE_QUERY,
                 .query = {.lock_flags = 1, .lock_owner = 2, .range_start = 3, .range_end = 4}});
    wire_answer_put_lock(&out, &lock, 2);
    coord_event_encode(&out, &(struct coord_event){COORD_GRANTED, 1, .fence = 2}, 2);
    assert_fingerprint(out, 0x7c1edd65d393fdb9);
}

static int take_with_unknown_extras(uint8_t type, struct wire_frame *frame)
{
    static const uint8_t extras[] = {60 << 1, 7, 61 << 1 | 1, 2, 'h', 'i', 0};
    struct buffer out = {0};
    size_t opened = wire_begin(&out, &(struct wire_frame){type, .number = 3});

    buffer_put(&out, extras, sizeof extras);
    buffer_close_sized(&out, opened);
    int error = wire_take(&(struct bytes){out.at, out.len}, frame);
    buffer_free(&out);
    return error;
}

TEST(clients_pass_over_unknown_extras_and_servers_refuse_them)
{
    struct wire_frame frame;

    assert_int_equal(take_with_unknown_extras(WIRE_SYNCED, &frame), 0);
    assert_int_equal(frame.number, 3);
    assert_int_equal(take_with_unknown_extras(WIRE_SYNC, &frame), -EBADMSG);
}

TEST(rules_that_this_version_does_not_speak_stop_it)
{
    f.entry.len = 0;
    tree_entry_encode(
        &f.entry, &(struct tree_entry){.kind = TREE_RAISE_RULES, .rules = COORD_RULES_NEWEST + 1});
    assert_int_equal(tree_apply(f.tree, f.zxid + 1, 0, buffer_bytes(&f.entry), &f.outcome),
                     -EPROTO);
}

TEST(columns_keep_their_names)
{
    struct buffer names = {0};

    for (const struct record_schema *t = record_schema; t <= &record_schema[RECORD_COUNTERS]; t++) {
        buffer_sized(&names, TEXT(t->name));
        for (size_t i = 0; i < t->original_count; i++)
            buffer_sized(&names, TEXT(t->columns[i].name));
    }
    assert_fingerprint(names, 0x1e4305fb20a9eb70);
}

TEST(frames_keep_their_bytes)
{
    static const struct wire_frame plain = {.error = -ESTALE,
                                            .version = 1,
                                            .session_id = 2,
                                            .number = 3,
                                            .acknowledged = 4,
                                            .zxid = 5,
                                            .usage = {6, 7, 8, 9}};
    static const uint8_t types[] = {
        WIRE_HELLO,   WIRE_BYE,     WIRE_TXN,        WIRE_UNSUBSCRIBE,  WIRE_SYNC,
        WIRE_PING,    WIRE_CLOSE,   WIRE_OPENED,     WIRE_MEMBERS,      WIRE_RESULT,
        WIRE_ANSWER,  WIRE_EVENT,   WIRE_COMMIT,     WIRE_SYNCED,       WIRE_PONG,
        WIRE_WAITING, WIRE_ENDED,   WIRE_ASK_STATUS, WIRE_ASK_SESSIONS, WIRE_ASK_BACKUP,
        WIRE_EXPIRE,  WIRE_PROPOSE, WIRE_CHUNK,      WIRE_DONE};
    const struct wire_frame others[] = {
        {WIRE_OPEN, .open = {1, 2, 3, 4, TEXT("host")}},
        {WIRE_QUERY, .query = {COORD_QUERY_LIST, 2, TEXT("path"), true, TEXT("cursor"), 3}},
        {WIRE_QUERY, .query.kind = COORD_QUERY_OWNER},
        {WIRE_QUERY, .query.kind = COORD_QUERY_LOCK},
        {WIRE_MEMBER_ADD, .member = {2, true, TEXT("host:1")}},
        {WIRE_MEMBER_REMOVE, .member.id = 2},
        {WIRE_STATUS, .status = {1, 2, WIRE_OBSERVER, 4}},
        {WIRE_STATUS, .status.role = WIRE_LEADER},
        {WIRE_SESSION, .session = {1, 2, 3, 4, TEXT("host")}},
    };
    struct node_record root = node_at("");
    struct coord_answer answer = {
        .zxid = 1, .unchanged = true, .node = tree_entry_of(&root, true), .text = TEXT("text")};
    struct buffer out = {0};

    for (size_t i = 0; i < COUNT(types); i++) {
        struct wire_frame frame = plain;

        frame.type = types[i];
        frame.payload = TEXT("payload");
        frame.text = TEXT("text");
        wire_put(&out, &frame);
    }
    for (size_t i = 0; i < COUNT(others); i++)
        wire_put(&out, &others[i]);
    wire_answer_put_head(&out, &answer, WIRE_VERSION_FIRST);
    wire_answer_put_child(&out, &answer.node, WIRE_VERSION_FIRST);
    wire_answer_put_end(&out, &answer, true, WIRE_VERSION_FIRST);
    assert_fingerprint(out, 0x181f1d8db5bafae2);
}

TEST(batches_and_messages_keep_their_bytes)
{
    static const struct members members = {
        9, 3, {{1, MEMBER_VOTER, "a:1"}, {2, MEMBER_OBSERVER, "b:1"}, {3, MEMBER_LEARNER, "c:1"}}};
    static const struct message messages[] = {
        {MESSAGE_HELLO, .hello = {.magic = MESSAGE_MAGIC, .version = 1, .id = 2, .boot = 3}},
        {MESSAGE_STATE, 7,
         .state = {.mode = MODE_LEADING,
                   .epoch = 1,
                   .voted_for = 2,
                   .has_vote = 3,
                   .leader = 5,
                   .cluster = 6,
                   .last_zxid = 7,
                   .eligible = 8,
                   .founding = 9,
                   .unlisted_at = 10}},
        {MESSAGE_FOLLOW, .follow = {.attempt = 1, .last_zxid = 2, .has_vote = 3, .voted_for = 4}},
        {MESSAGE_ACK, .ack = {.durable = 1, .has_vote = 2, .round = 3, .snapshot_bytes = 4}},
        {MESSAGE_SYNC, .sync = {.attempt = 1, .zxid = 2, .snapshot = 3, .ready = 4, .founder = 5}},
        {MESSAGE_CHUNK, .chunk.is_last = 1},
        {MESSAGE_COMMIT, .commit = {.committed = 1,
                                    .offered = 2,
                                    .round = 3,
                                    .serving = 4,
                                    .congested = 5,
                                    .forwarded_bytes = 6,
                                    .applied = 7,
                                    .digest = 8}},
        {.kind = MESSAGE_FORWARD},
        {.kind = MESSAGE_TO_LEADER},
        {.kind = MESSAGE_TO_SERVER},
    };
    struct buffer body = {0}, out = {0};

    members_encode(&body, &members);
    struct batch *b = batch_new(
        &(struct batch_header){
            .kind = BATCH_MEMBERS, .previous = 2, .first = 3, .last = 4, .wall_ns = 5},
        buffer_bytes(&body));
    message_encode(&out, &(struct message){MESSAGE_PROPOSE, .payload = batch_bytes(b)});
    for (size_t i = 0; i < COUNT(messages); i++)
        message_encode(&out, &messages[i]);
    batch_unref(b);
    buffer_free(&body);
    assert_fingerprint(out, 0x9b21b88eab093b78);
}

TEST(a_later_version_may_append_to_a_message)
{
    struct buffer out = {0};
    struct message m = {MESSAGE_HELLO, .hello.boot = 7, .payload = TEXT("more")};

    message_encode(&out, &m);
    buffer_consume(&out, sizeof(uint32_t)); /* Its length. */
    m = (struct message){0};
    assert_int_equal(message_decode(buffer_bytes(&out), &m), 0);
    assert_int_equal(m.hello.boot, 7);
    buffer_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIRST_RULES_CASE(a_log_builds_the_tree_that_it_always_did),
        FIRST_RULES_CASE(a_log_of_the_second_rules_builds_the_tree_that_it_always_did),
        FIRST_RULES_CASE(frames_of_the_second_version_keep_their_bytes),
        FIRST_RULES_CASE(clients_pass_over_unknown_extras_and_servers_refuse_them),
        FIRST_RULES_CASE(rules_that_this_version_does_not_speak_stop_it),
        FIRST_RULES_CASE(columns_keep_their_names),
        FIRST_RULES_CASE(frames_keep_their_bytes),
        FIRST_RULES_CASE(batches_and_messages_keep_their_bytes),
        FIRST_RULES_CASE(a_later_version_may_append_to_a_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
