/* limits.h: the bounds that clients and servers agree on. Input past one is refused. */
#pragma once

#define COORD_VERSION "0.2.0"

/* Versions of the rules by which servers judge their log. A cluster takes up newer rules once all
 * of its servers speak them: see docs/formats.md. */
enum { COORD_RULES_FIRST = 1, COORD_RULES_NEWEST = 2 };

enum {
    COORD_NAME_BYTES_MAX = 255,
    COORD_PATH_BYTES_MAX = 4095,
    COORD_PATH_DEPTH_MAX = 256, /* Levels below the root. But see COORD_ADMITTED. */
    COORD_DATA_BYTES_MAX = 1 << 20,
    COORD_TXN_OPS_MAX = 1024,
    COORD_ZK_TXN_OPS_MAX = 1 << 16 | 1 << 10, /* More than fit in a ZooKeeper request. */
    COORD_TXN_BYTES_MAX = 4 << 20,            /* Encoded. */
    /* One stage, and a whole transaction that comes in stages. */
    COORD_STAGE_BYTES_MAX = 2 << 20,
    COORD_STAGED_BYTES_MAX = 96 << 20,
    COORD_STAGED_OPS_MAX = 50000,
    COORD_GROUPS_MAX = 256,
    COORD_SERVERS_MAX = 32,             /* Voters and observers. */
    COORD_SESSION_RANGES_MAX = 1 << 16, /* Byte ranges that a session holds or waits for. */
    COORD_ADDRESS_BYTES_MAX = 300,
    COORD_SEQUENCE_DIGITS = 10,
    COORD_ID_BLOCK = 1 << 16,          /* Node ids that one COORD_OP_TAKE_IDS hands out. */
    COORD_INLINE_DATA_BYTES_MAX = 256, /* Values this small travel with every entry. */
    COORD_SESSION_TIMEOUT_MS_MIN = 1000,
    COORD_SESSION_TIMEOUT_MS_DEFAULT = 10000,
    COORD_SESSION_TIMEOUT_MS_MAX = 3600000,
};

/* Names that mounts give a meaning, and that no node may have. */
#define COORD_NAME_DATA "@data"
#define COORD_NAME_STATUS "@status"
#define COORD_NAME_EPHEMERAL "@ephemeral"
#define COORD_NAME_HELD "@held"
#define COORD_NAME_SEQUENTIAL "@sequential"
