/* ranges.h: a client's processes that lock bytes of one small file, as with fcntl(2). */
#pragma once

#include <coord/session.h>

enum { RANGE_OWNERS = 2, RANGE_FILE_BYTES = 6 };

struct client;

enum byte_mode { BYTE_FREE, BYTE_SHARED, BYTE_EXCLUSIVE };

struct range_owner {
    struct client *client;
    enum { RANGE_IDLE, RANGE_WAITING, RANGE_WITHDRAWING } state;
    struct coord_op request;         /* Its last. */
    uint32_t rules;                  /* Those that it knew of then. */
    struct coord_call *call;         /* About that, while it has no result. */
    uint8_t holds[RANGE_FILE_BYTES]; /* As it believes: an enum byte_mode each. */
    uint64_t fence;
};

struct ranges {
    struct range_owner owners[RANGE_OWNERS];
    uint64_t last_token;
};

/* One owner locks, unlocks or gives up waiting. */
void ranges_act(struct client *c, uint64_t node);
/* Owners let go, except those that wait. Returns true once none holds or waits. */
bool ranges_wind_up(struct client *c);

void ranges_on_granted(struct client *c, uint64_t token, uint64_t fence);
void ranges_on_connected(struct client *c);
void ranges_on_expired(struct client *c);

/* Fails if another owner holds a byte against one of this client's. */
void ranges_check(struct client *c);
