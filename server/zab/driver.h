/* driver.h: what replication asks of whoever runs it, and what it reports. */
#pragma once

#include "server/store/disk.h"

struct zab_link;

struct zab_driver {
    void *context;
    /* Starts connecting to the server port of the member at `address`, and returns the driver's
     * handle for the link. Sends may follow at once. A failure is reported later, as a close. */
    void *(*dial)(void *context, struct zab_link *link, uint32_t id, const char *address);
    /* Queues all of the bytes, by copying them or by swapping `out` for an empty buffer. The core
     * bounds what is unacknowledged, so the driver needs no limit. */
    void (*send)(void *context, void *handle, struct buffer *out);
    void (*close)(void *context, void *handle);
    /* These start a job. A flush calls them after its sends, so that the two overlap. */
    void (*write_log)(void *context, const struct disk_log_write *write);
    void (*run_tree_job)(void *context, const struct disk_tree_job *job);
};

struct zab_tuning {
    uint32_t heartbeat_ms;
    uint32_t silence_ms;     /* A leader or a quorum that is quiet for this long is given up. */
    uint32_t disk_stall_ms;  /* A leader whose log write takes this long hands over. */
    uint32_t counter_max;    /* An epoch that has used this many zxids gives way to the next. */
    size_t batch_bytes;      /* A batch is closed once it is this large. */
    size_t window_bytes;     /* Sent to one follower and not yet on its disk. */
    size_t chunk_bytes;      /* One chunk of a snapshot, or one part of a checkpoint. */
    size_t checkpoint_bytes; /* How much log is applied between checkpoints. */
    size_t retain_bytes;     /* Log kept behind the checkpoint, to spare followers a snapshot. */
    size_t trim_bytes;       /* Log deleted by one write that adds little. */
    size_t backlog_bytes;    /* Log kept for a follower that is catching up. */
};

extern const struct zab_tuning zab_default_tuning;

enum zab_role { ZAB_ELECTING, ZAB_FOLLOWER, ZAB_OBSERVER, ZAB_LEADER };

/* After one of these the server takes no further part, and its driver should stop it. */
enum zab_failure {
    ZAB_SOUND,
    ZAB_DAMAGED,  /* A disk job found damage. */
    ZAB_DIVERGED, /* The server's tree differs from the leader's at the same zxid. */
    ZAB_REMOVED,  /* The server is no longer a member. */
};

struct zab_status {
    uint8_t role; /* ZAB_ELECTING until it has caught up, serves, and has any vote it is due. */
    uint8_t failure;
    bool retired;
    int disk_error; /* The disk error for which it takes no part, or 0. */
    uint32_t id, leader, epoch;
    uint32_t speaks; /* The newest rules that it knows. */
    uint64_t cluster;
    uint64_t last_zxid, durable_zxid, applied_zxid, checkpoint_zxid;
    uint64_t trimmed_zxid; /* The log on its disk has nothing up to here. */
    uint64_t lag;          /* Entries known to be committed and not yet applied here. */
    uint32_t followers;    /* On a leader: the servers that are in step with it. */
    uint32_t voting_followers;
    size_t log_bytes;
    uint64_t elections, snapshots_sent, snapshots_installed, digests_compared; /* Since start. */
};
