/* metrics.h: /metrics in Prometheus's text format, and /health, over plain HTTP. */
#pragma once

#include "server/zab/driver.h"

#include <stdio.h>

struct link;
struct server;

enum { HISTOGRAM_BUCKETS = 16, METRICS_LINKS_MAX = 32 };

struct histogram {
    uint64_t counts[HISTOGRAM_BUCKETS + 1]; /* Each bound is twice the one before. */
    int64_t sum_ns;
};

struct metrics {
    struct histogram commits, fsyncs;
    uint64_t timed_zxid; /* One commit at a time is timed. */
    int64_t timed_since_ns;
    struct link *links[METRICS_LINKS_MAX]; /* A ring: the newest caller displaces the oldest. */
    size_t next_link;
};

int64_t metrics_now_ns(void);
void histogram_add(struct histogram *h, int64_t took_ns);
/* Samples how long commits take. Call it whenever the status may have changed. */
void metrics_time_commits(struct metrics *m, const struct zab_status *status);

void metrics_print(struct server *s, FILE *to);

/* Does nothing unless the settings ask for the port. */
bool metrics_listen(struct server *s, char **error);
