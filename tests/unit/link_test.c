/* Links over real sockets: bytes arrive whole, a slow reader holds a sender back, a slow disk holds
 * nothing back, and closing is safe at any moment. Both ends share one hub. */
#include "lib/base.h"
#include "lib/link/link.h"
#include "lib/text.h"
#include "server/admin/verbs.h"

#include <ftw.h>
#include <glib.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include <cmocka.h>

enum { PATIENCE_MS = 20000, MANY_BYTES = 24 << 20, PATTERN_PERIOD = 251, WORD_BYTES = 7 };

static char directory[] = "/tmp/link_test.XXXXXX";

static struct world {
    struct hub *hub;
    struct address address;
    struct tls_keys *server_keys, *client_keys;
    struct link *accepted;
    bool pauses, is_privileged, is_garbled, wants_work, is_working;
    size_t opened, closed, drained, received, runs;
    char why[100];
    sem_t disk;
} w;

static void on_accepted(void *context, struct link *link)
{
    (void)context;
    w.accepted = link;
    w.is_privileged = link_is_privileged(link);
    link_pause(link, w.pauses);
}

/* Takes whole words only, so that something is always left over. */
static size_t on_received(void *context, struct link *link, struct bytes input)
{
    size_t len = input.len - input.len % WORD_BYTES;

    (void)context, (void)link;
    for (size_t i = 0; i < len; i++)
        w.is_garbled |= input.at[i] != w.received++ % PATTERN_PERIOD;
    return len;
}

static void on_opened(void *context, struct link *link)
{
    (void)context, (void)link;
    w.opened++;
}

static void on_drained(void *context, struct link *link)
{
    (void)context, (void)link;
    w.drained++;
}

static void on_closed(void *context, struct link *link, const char *why)
{
    (void)context, (void)link;
    w.closed++;
    g_strlcpy(w.why, why, sizeof w.why);
}

static const struct link_handlers accepting = {on_accepted, on_received, NULL, on_closed};
static const struct link_handlers dialling = {on_opened, on_received, on_drained, on_closed};

static int64_t settle(void *context)
{
    (void)context;
    w.runs++;
    return w.is_working ? clock_now_ms() + 1 : INT64_MAX;
}

static bool has_work(void *context)
{
    (void)context;
    return w.wants_work;
}

static void work(void *context)
{
    (void)context;
    w.wants_work = false;
    w.is_working = true;
    hub_suspend(w.hub);
    sem_wait(&w.disk);
    hub_resume(w.hub);
    w.is_working = false;
}

/* Ends the run once, and then only looks: whatever happens, the hub does by itself. */
#define AWAIT(condition)                                                       \
    do {                                                                       \
        hub_unlock(w.hub);                                                     \
        hub_resume(w.hub);                                                     \
        for (int64_t until_ms = clock_now_ms() + PATIENCE_MS; !(condition);) { \
            hub_suspend(w.hub);                                                \
            if (clock_now_ms() > until_ms)                                     \
                fail_msg("never became true: %s", #condition);                 \
            usleep(500);                                                       \
            hub_resume(w.hub);                                                 \
        }                                                                      \
    } while (0)

static struct tls_keys *keys_of(const char *kind)
{
    g_autofree char *path = text_format("%s/%s", directory, kind), *error = NULL;

    return allocated(tls_keys_load(path, strcmp(kind, "server") == 0, &error));
}

static int start(void **kind)
{
    static const struct hub_handlers handlers = {settle, has_work, work, false};
    g_autofree char *socket = text_format("%s/socket", directory), *error = NULL;

    w = (struct world){0};
    sem_init(&w.disk, 0, 0);
    assert_true(address_parse(strcmp(*kind, "socket") == 0 ? socket : "127.0.0.1:7911", &w.address,
                              &error));
    if (strcmp(*kind, "tls") == 0) {
        w.server_keys = keys_of("server");
        w.client_keys = keys_of("client");
    }
    w.hub = hub_new(&handlers, NULL);
    struct listener_options options = {.address = &w.address,
                                       .keys = w.server_keys,
                                       .role = TLS_ACCEPT_ANY,
                                       .handlers = &accepting};
    return listener_new(w.hub, &options, &error) == NULL;
}

static int stop(void **unused)
{
    (void)unused;
    hub_unlock(w.hub);
    hub_free(w.hub);
    tls_keys_release(w.server_keys);
    tls_keys_release(w.client_keys);
    return 0;
}

static struct link *dial(void)
{
    return link_dial(w.hub, w.address.text, w.client_keys, &dialling, NULL);
}

static void put_pattern(struct link *link, size_t len)
{
    struct buffer *out = link_output(link);

    buffer_reserve(out, len);
    for (size_t i = 0; i < len; i++)
        out->at[out->len++] = (uint8_t)(i % PATTERN_PERIOD);
}

static void a_paused_reader_holds_the_sender_back(void **unused)
{
    size_t len = MANY_BYTES - MANY_BYTES % WORD_BYTES;
    struct link *link = dial();

    (void)unused;
    w.pauses = true;
    put_pattern(link, len);
    AWAIT(w.accepted && w.opened == 1 && link_backlog(link) > 0);
    assert_int_equal(w.received, 0);
    assert_int_equal(w.drained, 0);
    assert_int_equal(w.is_privileged, !w.client_keys);
    link_pause(w.accepted, false);
    AWAIT(w.received == len && w.drained == 1);
    assert_false(w.is_garbled);
    assert_int_equal(link_backlog(link), 0);
}

static void last_words_arrive_before_the_end(void **unused)
{
    struct link *link = dial();

    (void)unused;
    AWAIT(w.opened == 1);
    put_pattern(link, WORD_BYTES);
    link_close(link);
    AWAIT(w.closed == 1);
    assert_int_equal(w.received, WORD_BYTES);
}

static size_t open_descriptors(void)
{
    g_autoptr(GDir) entries = g_dir_open("/proc/self/fd", 0, NULL);
    size_t count = 0;

    while (g_dir_read_name(entries))
        count++;
    return count;
}

static void closing_at_any_moment_leaks_nothing(void **unused)
{
    size_t before = open_descriptors();

    (void)unused;
    for (unsigned i = 0; i < 200; i++) {
        struct link *link = dial();

        put_pattern(link, WORD_BYTES);
        hub_unlock(w.hub);
        usleep(i * 5);
        hub_lock(w.hub);
        link_close(link);
    }
    AWAIT(open_descriptors() <= before);
}

static void failed_dials_name_the_cause(void **unused)
{
    (void)unused;
    link_dial(w.hub, "/dev/null/socket", NULL, &dialling, NULL);
    AWAIT(w.closed == 1);
    link_dial(w.hub, "no port", NULL, &dialling, NULL);
    AWAIT(w.closed == 2);
    assert_string_equal(w.why, "Address invalid");
    assert_int_equal(w.opened, 0);
}

/* The name has an empty label, so its lookup fails without a query. */
static void saved_addresses_serve_while_a_name_does_not_resolve(void **unused)
{
    static const char saved[] = "127.0.0.2 no..name\n127.0.0.1 no..name\n";

    (void)unused;
    hub_restore_names(w.hub, saved);
    link_dial(w.hub, "no..name:7911", NULL, &dialling, NULL);
    AWAIT(w.opened == 1);
    link_dial(w.hub, "no..name:7912", NULL, &dialling, NULL);
    AWAIT(w.closed == 1);
    assert_non_null(strstr(w.why, "Connection refused"));
    char *again = hub_save_names(w.hub);
    assert_string_equal(again, saved);
    free(again);
}

static void slow_work_stops_neither_timer_nor_links(void **unused)
{
    (void)unused;
    w.wants_work = true;
    AWAIT(w.is_working);
    put_pattern(dial(), WORD_BYTES);
    AWAIT(w.received == WORD_BYTES);
    size_t runs = w.runs;
    AWAIT(w.runs > runs + 10);
    sem_post(&w.disk);
    AWAIT(!w.is_working);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *where)
{
    (void)status, (void)kind, (void)where;
    return remove(path);
}

#define OVER(kind, test)                             \
    {                                                \
#test " over " kind, test, start, stop, kind \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        OVER("socket", a_paused_reader_holds_the_sender_back),
        OVER("tcp", a_paused_reader_holds_the_sender_back),
        OVER("tls", a_paused_reader_holds_the_sender_back),
        OVER("socket", last_words_arrive_before_the_end),
        OVER("tcp", last_words_arrive_before_the_end),
        OVER("tls", last_words_arrive_before_the_end),
        OVER("socket", closing_at_any_moment_leaks_nothing),
        OVER("tcp", closing_at_any_moment_leaks_nothing),
        OVER("tls", closing_at_any_moment_leaks_nothing),
        OVER("tcp", failed_dials_name_the_cause),
        OVER("tcp", saved_addresses_serve_while_a_name_does_not_resolve),
        OVER("tcp", slow_work_stops_neither_timer_nor_links),
    };

    INVARIANT(run_keygen(&(struct command){.operand = allocated(mkdtemp(directory))}) == 0);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    nftw(directory, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
    return failed;
}
