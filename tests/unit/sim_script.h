/* sim_script.h: the steps that scripted runs of the simulator are made of. */
#pragma once

#include "tests/sim/oracle.h"

#include <setjmp.h>

#include <cmocka.h>

void await(struct sim *sim, bool (*condition)(struct sim *sim));
void start_all(struct sim *sim);

/* These return a cluster that has formed, and has then run for a second or two. */
struct sim *cluster_with(struct sim_options options);
struct sim *cluster(unsigned servers, uint64_t seed);
struct sim *cluster_without_clients(void);

/* Checks the end state, and frees the simulation. */
void finish(struct sim *sim);

struct server *follower(struct sim *sim, unsigned nth);
int64_t time_to_next_leader(struct sim *sim, uint32_t old_epoch);
void assert_writes_go_on(struct sim *sim);

/* Asks the leader until it has an answer, and returns that. */
int change_members(struct sim *sim, struct member member, bool removes);
struct server *add_server(struct sim *sim, enum member_kind kind);
