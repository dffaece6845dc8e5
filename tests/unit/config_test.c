/* What users type: addresses and the config file. */
#include "lib/address.h"
#include "lib/base.h"
#include "lib/config.h"
#include "lib/text.h"

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

static void assert_says(const char *error, const char *words)
{
    if (!error || !strstr(error, words))
        fail_msg("'%s' does not say '%s'", error, words);
}

static void lists_are_tidied(void **unused)
{
    struct address_list list;
    char *error = NULL;

    (void)unused;
    assert_true(
        address_list_parse(" a.example:07100 ,[::1]:2,, 10.0.0.1:65535\r\n", &list, &error));
    assert_int_equal(list.count, 3);
    assert_string_equal(list.at[0].text, "a.example:7100");
    assert_string_equal(address_for_peers(list.at[1].text).text, "[::1]:3");
    assert_string_equal(address_for_peers(list.at[2].text).text, "");
}

static void a_path_is_made_absolute_and_keeps_its_commas(void **unused)
{
    struct address_list list;
    char *error = NULL;

    (void)unused;
    assert_int_equal(chdir("/tmp"), 0);
    assert_true(address_list_parse("a,b/coord.sock", &list, &error));
    assert_int_equal(list.count, 1);
    assert_true(address_is_socket(&list.at[0]));
    assert_string_equal(list.at[0].text, "/tmp/a,b/coord.sock");
}

static void bad_addresses_name_the_cause(void **unused)
{
    g_autofree char *long_path = g_strnfill(200, '/');
    const char *cases[][2] = {
        {"", "no server"},          {"host", "neither HOST:PORT"}, {":1", "neither HOST:PORT"},
        {"::1:2", "neither"},       {"[x]:2", "neither"},          {"tcp://host:1", "neither"},
        {"host:0", "no port"},      {"host:65536", "no port"},     {"host:-1", "no port"},
        {"a:1,/run/sock", "mixes"}, {long_path, "at most 107"},
    };

    (void)unused;
    for (size_t i = 0; i < COUNT(cases); i++) {
        g_autofree char *error = NULL;
        struct address_list list;

        assert_false(address_list_parse(cases[i][0], &list, &error));
        assert_says(error, cases[i][1]);
    }
}

static bool note(void *seen, const char *name, const char *value, char **error)
{
    g_string_append_printf(seen, "<%s|%s>", name, value ? value : "(none)");
    return strcmp(name, "bad") != 0 || text_fail(error, "it is bad");
}

/* Returns the settings of [mount], or the error. */
static char *parse(const char *text)
{
    int fd = memfd_create("config", 0);
    g_autofree char *path = text_format("/proc/self/fd/%d", fd);
    GString *seen = g_string_new("");
    char *error = NULL;

    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    if (!config_read(path, CONFIG_MOUNT, note, seen, &error))
        g_string_assign(seen, error);
    free(error);
    close(fd);
    return g_string_free(seen, false);
}

static void an_untidy_file_reads_like_a_clean_one(void **unused)
{
    const char *files[] = {
        "[server]\nbad = 1\n[mount]\nkeys = /a b=#c\ninsecure\n",
        "\xef\xbb\xbf# note\r\n\r\n [ mount ] \r\n\tkeys=/a b=#c \r\n; note\r\n insecure",
        "# note\r[Mount] # ours\rKEYS\xc2\xa0=\xc2\xa0/a b=#c\xc2\xa0\xe2\x80\x8b\rInsecure\r",
    };

    (void)unused;
    for (size_t i = 0; i < COUNT(files); i++) {
        g_autofree char *seen = parse(files[i]);

        assert_string_equal(seen, "<keys|/a b=#c><insecure|(none)>");
    }
}

static void a_bad_file_names_the_line(void **unused)
{
    g_autofree char *long_line = g_strnfill(20000, 'x');
    const char *cases[][2] = {
        {"keys = x\n", ":1: a setting belongs under"},
        {"\n[mounts]\n", ":2: the sections are"},
        {"[", ":1: the sections are"},
        {"[mount]\n\nbad = 1\n", ":3: it is bad"},
        {"[mount]\nlock-loss = kill\nLock_Loss = ignore\n", ":3: lock_loss is set twice"},
        {"[mount]\nkeys = /a ; note\n", ":2: put the comment"},
        {"[mount]\nkeys = /a;\n", ":2: put the comment"},
        {"[mount]\nkeys = /a# note\n", ":2: put the comment"},
        {"[mount]\nkeys = /a // note\n", ":2: put the comment"},
        {"[mount]\nkeys = # note\n", ":2: put the comment"},
        {"[mount]\nkeys = /a,\n", ":2: remove the ,"},
        {"[mount]\nkeys == /a\n", ":2: write one ="},
        {"[mount]\nkeys = ~/a\n", ":2: write the value of keys in full"},
        {"[mount]\nkeys = \u201c/a\u201d\n", ":2: write the value of keys without quotes"},
        {"[mount]\nkeys = /a\u200b/b\n", ":2: the value of keys holds an invisible"},
        {"[mount]\nkeys = /a\xa0\n", ":2: the value of keys holds an invisible"},
        {long_line, ":1: this line is too long"},
    };

    (void)unused;
    for (size_t i = 0; i < COUNT(cases); i++) {
        g_autofree char *error = parse(cases[i][0]);

        assert_says(error, cases[i][1]);
    }
}

static void switches_take_the_usual_words(void **unused)
{
    const char *words[][2] = {{"false", NULL}, {"False", "TRUE"}, {"no", "Yes"}, {"off", "on"}};
    g_autofree char *error = NULL;
    bool is_on;

    (void)unused;
    for (size_t i = 0; i < COUNT(words); i++) {
        assert_true(config_switch("ro", words[i][0], &is_on, &error) && !is_on);
        assert_true(config_switch("ro", words[i][1], &is_on, &error) && is_on);
    }
    assert_false(config_switch("ro", "ture", &is_on, &error));
    assert_says(error, "ro takes true or false, not 'ture'");
}

static void durations_take_units(void **unused)
{
    const struct {
        const char *text;
        int64_t ms;
    } good[] = {{"0", 0},          {"30", 30000},    {"0.5", 500},           {"0.0001", 1},
                {"250ms", 250},    {"5m", 300000},   {"5 min", 300000},      {"1h30m", 5400000},
                {"1.5H", 5400000}, {"1d", 86400000}, {"2 weeks", 1209600000}};
    const char *bad[] = {"",   "s",    "-1",  "nan",  "inf",  "1M",
                         "1y", "1h30", "1,5", "0x10", "1e99", "1:30"};
    int64_t ms;

    (void)unused;
    for (size_t i = 0; i < COUNT(good); i++) {
        assert_true(text_to_duration_ms(good[i].text, &ms));
        assert_int_equal(ms, good[i].ms);
    }
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_false(text_to_duration_ms(bad[i], &ms));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_are_tidied),
        cmocka_unit_test(a_path_is_made_absolute_and_keeps_its_commas),
        cmocka_unit_test(bad_addresses_name_the_cause),
        cmocka_unit_test(an_untidy_file_reads_like_a_clean_one),
        cmocka_unit_test(a_bad_file_names_the_line),
        cmocka_unit_test(switches_take_the_usual_words),
        cmocka_unit_test(durations_take_units),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
