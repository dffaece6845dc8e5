/* words.h: the four-letter words that monitoring tools send in place of a session. Tools parse the
 * answers by position, so each has ZooKeeper's lines in ZooKeeper's order. */
#pragma once

#include "server/zk/link.h"

#include <inttypes.h>

/* words.c */

void word_say(struct zk_link *l, const char *format, ...) __attribute__((format(printf, 2, 3)));
struct zk_host word_host(const struct zk_link *l);
/* Says `label`, the version and a newline. */
void word_say_version(struct zk_link *l, const char *label, const struct zk_host *host);

/* figures.c */

void word_srvr(struct zk_link *l);
void word_stat(struct zk_link *l);
void word_mntr(struct zk_link *l);
void word_wchs(struct zk_link *l);
void word_srst(struct zk_link *l);

/* clients.c */

/* A line for each connection, and an empty one. */
void word_say_connections(struct zk_link *l, bool with_sessions);
void word_cons(struct zk_link *l);
void word_crst(struct zk_link *l);
void word_dump(struct zk_link *l);

/* setup.c */

void word_conf(struct zk_link *l);
void word_envi(struct zk_link *l);
