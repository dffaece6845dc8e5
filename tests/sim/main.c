/* main.c: runs seeds. `sim 1000` runs the first thousand, and `sim --seed N` replays one aloud. */
#include "tests/sim/sim.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SEEDS_FOR_FULL_COVERAGE = 1000, EXIT_USAGE = 2 };

static const char *const tally_names[TALLIES] = {
    [TALLY_WRITES] = "acknowledged writes",
    [TALLY_SEQUENTIAL_NODES] = "sequential nodes",
    [TALLY_DIRECTORY_MOVES] = "directories renamed",
    [TALLY_SYNCS] = "syncs",
    [TALLY_GRANTS] = "lock grants",
    [TALLY_RANGE_GRANTS] = "range grants",
    [TALLY_DEADLOCKS] = "deadlocks refused",
    [TALLY_UPGRADES] = "servers upgraded",
    [TALLY_REFUSALS_FOR_RULES] = "requests refused under old rules",
    [TALLY_CACHE_CHECKS] = "cache checks",
    [TALLY_EXPIRIES] = "expired sessions",
    [TALLY_ENDS_IN_STEPS] = "sessions ended in steps",
    [TALLY_LEADERS] = "leaders",
    [TALLY_CRASHES] = "crashes",
    [TALLY_LOST_DISK_JOBS] = "lost disk writes",
    [TALLY_FAILED_DISK_JOBS] = "failed disk writes",
    [TALLY_WIPES] = "wiped disks",
    [TALLY_RESTORES] = "restored disks",
    [TALLY_TRUNCATIONS] = "truncations",
    [TALLY_CHECKPOINTS] = "checkpoints",
    [TALLY_SNAPSHOTS] = "snapshots installed",
    [TALLY_CUT_SNAPSHOTS] = "snapshots cut short",
    [TALLY_HAND_OVERS] = "hand-overs",
    [TALLY_ADDITIONS] = "members added",
    [TALLY_REMOVALS] = "members removed",
    [TALLY_PEER_SENDS] = "sends between servers",
    [TALLY_LOG_WRITES] = "log writes",
    [TALLY_TURNS] = "server turns",
    [TALLY_PUBLICATIONS] = "drafts published",
    [TALLY_APPENDS] = "appends",
    [TALLY_SHARED_DRAFTS] = "drafts shared by two processes",
    [TALLY_KILLED_WRITERS] = "writers killed",
    [TALLY_NAME_CHANGES] = "changes to names",
    [TALLY_SECOND_WALKS] = "paths walked again",
    [TALLY_READS] = "files read",
    [TALLY_OUTDATED_READS] = "files replaced while they were read",
    [TALLY_INTERRUPTS] = "calls interrupted",
    [TALLY_STOPPED_HOLDERS] = "lock holders stopped",
    [TALLY_UNSENT] = "drafts kept as unsent",
    [TALLY_REPLAYS] = "replays",
};

static char last_words[64];

static void on_fatal_signal(int number)
{
    (void)number;
    (void)!write(STDERR_FILENO, last_words, strlen(last_words));
    _exit(EXIT_FAILURE);
}

/* Returns a fingerprint of the run. */
static uint64_t run_seed(uint64_t seed, bool verbose, uint64_t *tallies)
{
    struct sim_options options = faults_draw_options(seed);

    snprintf(last_words, sizeof last_words, "seed %" PRIu64 " failed: it crashed\n", seed);
    options.verbose = verbose;

    struct sim *sim = sim_new(&options);
    faults_run(sim);
    sim_settle(sim);
    for (int i = 0; tallies && i < TALLIES; i++)
        tallies[i] += sim->tallies[i];

    uint64_t fingerprint = sim->random ^ sim->events_run;
    sim_free(sim);
    return fingerprint;
}

static int run_seeds(uint64_t first, uint64_t count, bool verbose)
{
    uint64_t tallies[TALLIES] = {0}, fingerprint = 0;
    int status = EXIT_SUCCESS;

    for (uint64_t i = 0; i < count; i++)
        fingerprint = run_seed(first + i, verbose, tallies);
    if (run_seed(first + count - 1, false, NULL) != fingerprint) {
        fprintf(stderr, "seed %" PRIu64 " does not replay\n", first + count - 1);
        return EXIT_FAILURE;
    }
    printf("seeds %" PRIu64 " to %" PRIu64 " passed, with\n", first, first + count - 1);
    for (int i = 0; i < TALLIES; i++) {
        if (!client_counts(i))
            continue;
        printf("%14" PRIu64 " %s\n", tallies[i], tally_names[i]);
        if (tallies[i] == 0 && count >= SEEDS_FOR_FULL_COVERAGE) {
            fprintf(stderr, "the run had no %s, so it proves too little\n", tally_names[i]);
            status = EXIT_FAILURE;
        }
    }
    return status;
}

static bool parse(const char *text, uint64_t *number)
{
    return g_ascii_string_to_unsigned(text, 10, 1, INT64_MAX, number, NULL);
}

int main(int argc, char **argv)
{
    uint64_t first = 1, count;

    signal(SIGABRT, on_fatal_signal);
    signal(SIGSEGV, on_fatal_signal);
    if (argc == 3 && strcmp(argv[1], "--seed") == 0 && parse(argv[2], &first))
        return run_seeds(first, 1, true);
    if (argc >= 2 && argc <= 3 && parse(argv[1], &count) && (argc == 2 || parse(argv[2], &first)))
        return run_seeds(first, count, false);
    fprintf(stderr, "usage: sim COUNT [FIRST_SEED]\n       sim --seed SEED\n");
    return EXIT_USAGE;
}
