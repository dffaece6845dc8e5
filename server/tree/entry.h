/* entry.h: what one entry of the replicated log asks of the tree. A request is replicated as it
 * came and judged when it is applied, so any server may make an entry from any input.
 * What an entry does is thus as much a format as its bytes: see docs/formats.md. */
#pragma once

#include <coord/txn.h>

#include "lib/key_id.h"

enum {
    TREE_HOST_BYTES_MAX = 255,
    TREE_PASSWORD_BYTES = 16,
    TREE_ENTRY_BYTES_MAX = COORD_TXN_BYTES_MAX + 1024,
};

/* Each kind names the fields that it uses. The numbers are stored: never change one. */
enum tree_entry_kind {
    TREE_NOTHING, /* Takes a zxid. An entry of no bytes is the same. */
    /* client, timeout_ms, host, password. The session's id is the entry's zxid. A client that has
     * a live session gets that one again, so this may be resent. -EUSERS past TREE_SESSIONS_MAX. */
    TREE_OPEN_SESSION,
    /* session. -COORD_EEXPIRED if it had ended. If it has very many ephemerals, this only begins
     * the end, and sweeps do the rest. */
    TREE_CLOSE_SESSION,
    TREE_EXPIRE_SESSION, /* session. As a close, but the client may restore its registrations. */
    /* session, password, timeout_ms (0 keeps it). Moves a session without a client to a new
     * connection, whose transactions give this entry's zxid as their moved_zxid. -COORD_EEXPIRED or
     * -EACCES. */
    TREE_MOVE_SESSION,
    TREE_TXN, /* session, client, number or moved_zxid, acked, txn. See below. */
    /* Removes some timed nodes and containers, and forgets some clients, whose time has come.
     * A leader proposes one whenever tree_sweep_due_ns() has passed. */
    TREE_SWEEP,
    TREE_SET, /* setting, value. */
    /* jump. Turns a backup into a new cluster's tree: ends all sessions, forgets all clients,
     * and moves every sequence counter on by jump, and the node ids by far more. */
    TREE_RESTORE,
    /* value: the output of tree_import_encode(), end to end. Makes or updates those nodes of the
     * ZooKeeper subtree, all or none, and may be resent. With check_only it changes nothing, and
     * gives -COORD_ECHANGED if one differs. failed_op counts nodes. */
    TREE_IMPORT,
    /* rules. Puts them in force, unless newer ones are. The leader proposes it once every member
     * speaks them, since a server that does not would stop. */
    TREE_RAISE_RULES,
    /* As TREE_OPEN_SESSION and TREE_MOVE_SESSION, and key: a session belongs to the key that opened
     * it. Any other key gives -EACCES, and a move without a key -ENOKEY. */
    TREE_OPEN_KEYED_SESSION,
    TREE_MOVE_KEYED_SESSION,
    TREE_BIND_SESSION, /* session, key. Gives the key to a session that was opened without one. */
    /* key.name, key_change. -ENOKEY if the name is unknown and gets no grants, -EKEYREVOKED for a
     * grant to a revoked one, and -ENOSPC past TREE_KEYS_MAX. Makes missing writable subtrees. */
    TREE_SET_KEY,
    TREE_ENTRY_KINDS,
};

enum tree_key_action { TREE_KEY_ISSUE, TREE_KEY_GRANT, TREE_KEY_REVOKE };
enum tree_key_binding { TREE_KEY_SAME_USER, TREE_KEY_ANY_USER, TREE_KEY_ONE_USER };

struct tree_key_change {
    uint8_t action, binding;
    uint32_t uid, gid;   /* TREE_KEY_ONE_USER. */
    struct bytes grants; /* Empty keeps those that the key has. */
};

enum tree_setting {
    TREE_QUOTA = 1,    /* Bytes, in decimal. TREE_QUOTA_BYTES_DEFAULT until it is set. */
    TREE_ZK_ROOT,      /* An absolute path. Setting it makes the directories that are missing. */
    TREE_HISTORY_AGE,  /* Milliseconds, in decimal. */
    TREE_HISTORY_SIZE, /* Bytes, in decimal. With 0 no history is kept. */
    TREE_CONTAINER_PATIENCE, /* How long an empty container stays: milliseconds, in decimal. */
    TREE_ENDING_STEP, /* In place of TREE_ENDING_STEP_DEFAULT, in decimal. The simulator sets it. */
    TREE_SETTING_END,
};

struct tree_import {
    struct bytes path; /* Below the subtree's root, or empty for the root itself. */
    struct bytes data, acl;
    bool null_data;
    uint64_t sequence;
    uint32_t version, cversion, acl_version;
    int64_t birth_ns, written_ns;
};

/* A TREE_TXN applies at most once, and in order. A client numbers its transactions upwards from 1,
 * across sessions, and an abandoned one leaves a gap. It wants no result up to `acked`. It gets:
 *   - the first result again, if the number was applied before;
 *   - -COORD_EEXPIRED if it was not, and the session has ended;
 *   - -ECANCELED if a later number has overtaken it: it will never apply;
 *   - -COORD_EUNKNOWN if the result or the client has been forgotten.
 * Client 0 is a ZooKeeper client, which never resends. It gives moved_zxid in place of a number:
 * the zxid that opened or last moved its session. Any other gives -TREE_EMOVED. */
enum { TREE_EMOVED = EREMCHG };

struct tree_entry {
    uint8_t kind;
    uint64_t session;
    uint64_t client; /* An incarnation: random, and new at each start of a client. */
    union {
        uint64_t number;     /* From a native client. */
        uint64_t moved_zxid; /* From a ZooKeeper client. */
    };
    uint64_t acked;
    struct bytes txn; /* From coord_txn_encode(). It comes last, so it may be appended instead. */
    uint32_t timeout_ms;
    struct bytes host, password;
    uint8_t setting;
    struct bytes value;
    bool check_only;
    uint64_t jump;
    uint32_t rules;
    struct key_id key;
    struct tree_key_change key_change;
};

/* Appends the entry to out. Its first byte is its kind. */
void tree_entry_encode(struct buffer *out, const struct tree_entry *entry);

/* The entry borrows from input. Returns 0, -EBADMSG, or -EPROTO for a newer version's. */
int tree_entry_decode(struct bytes input, struct tree_entry *entry);

/* The rules that must be in force before the entry is proposed, leaving its `txn` aside. */
uint32_t tree_entry_rules(const struct tree_entry *entry);

void tree_import_encode(struct buffer *out, const struct tree_import *node);
void tree_import_decode(struct reader *r, struct tree_import *node);
