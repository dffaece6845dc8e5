/* The judge of chaos runs must pass good histories, and condemn each kind of bad one. */
#include "tests/chaos/history.h"

#include <glib.h>
#include <inttypes.h>
#include <setjmp.h>

#include <cmocka.h>

/* Operations are "START END OUTCOME VERB A B", joined by commas. */
G_GNUC_PRINTF(2, 3) static struct judgement expect(enum verdict verdict, const char *format, ...)
{
    g_autofree char *text = NULL;
    g_auto(GStrv) lines = NULL;
    struct judgement judgement;
    FILE *file = tmpfile();
    va_list arguments;

    va_start(arguments, format);
    text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    lines = g_strsplit(text, ",", 0);
    for (int i = 0; lines[i]; i++)
        fprintf(file, "%d %s\n", i + 1, lines[i]);
    rewind(file);
    judgement = history_judge(file);
    fclose(file);
    if (judgement.verdict != verdict)
        fail_msg("verdict %d on %.200s", judgement.verdict, text);
    return judgement;
}

#define GOOD(...) expect(LINEARIZABLE, __VA_ARGS__)
#define BAD(...) expect(NOT_LINEARIZABLE, __VA_ARGS__)

static void registers_allow_no_stale_read_or_lost_update(void **state)
{
    (void)state;
    GOOD("1 9 ok write 7 0, 2 3 ok read 0 0, 4 5 ok read 7 0");
    BAD("1 9 ok write 7 0, 2 3 ok read 7 0, 4 5 ok read 0 0");
    BAD("1 2 ok write 7 0, 3 4 ok read 0 0");
    BAD("1 2 ok read 7 0, 3 4 ok write 7 0");
    GOOD("1 4 ok swap 7 8, 2 3 ok swap 0 7");
    BAD("1 4 ok swap 0 8, 2 3 ok swap 0 7");
}

static void unknown_means_once_or_never_and_failed_means_never(void **state)
{
    (void)state;
    GOOD("1 2 unknown write 7 0, 3 4 ok read 0 0");
    GOOD("1 2 unknown write 7 0, 3 4 ok read 0 0, 5 6 ok read 7 0");
    BAD("1 2 unknown write 7 0, 3 4 ok read 7 0, 5 6 ok write 8 0, 7 8 ok read 7 0");
    BAD("1 2 ok read 7 0, 3 4 unknown write 7 0");
    BAD("1 2 failed write 7 0, 3 4 ok read 7 0");
}

static void logs_lose_repeat_and_reorder_nothing(void **state)
{
    uint64_t a = history_chain(0, 1), ab = history_chain(a, 2);
    uint64_t ba = history_chain(history_chain(0, 2), 1);

    (void)state;
    GOOD("1 3 ok append 1 0, 2 4 ok append 2 0, 5 6 ok read %" PRIu64 " 0", ba);
    BAD("1 2 ok append 1 0, 3 4 ok append 2 0, 5 6 ok read %" PRIu64 " 0", ba);
    BAD("1 2 ok append 1 0, 3 4 ok append 2 0, 5 6 ok read %" PRIu64 " 0", a);
    BAD("1 2 ok append 1 0, 3 4 unknown append 2 0, 5 6 ok read %" PRIu64 " 0",
        history_chain(ab, 2));
}

static void queues_give_each_item_once_and_in_order(void **state)
{
    (void)state;
    GOOD("1 3 ok put 1 0, 2 4 ok put 2 0, 5 6 ok take 2 0, 7 8 ok take 1 0, 9 9 ok empty 0 0");
    BAD("1 2 ok put 1 0, 3 4 ok put 2 0, 5 6 ok take 2 0");
    BAD("1 2 ok put 1 0, 3 6 ok take 1 0, 4 5 ok take 1 0");
    BAD("1 2 ok put 1 0, 3 4 ok empty 0 0");
}

static void grants_never_overlap_and_carry_rising_fences(void **state)
{
    (void)state;
    GOOD("1 2 ok acquire 5 0, 3 4 ok increment 5 0, 3 0 unknown release 5 0,"
         "6 7 ok acquire 6 0, 8 9 ok increment 6 1");
    BAD("1 2 ok acquire 5 0, 3 4 ok acquire 6 0, 5 6 ok release 5 0");
    BAD("1 2 ok acquire 5 0, 3 4 ok release 5 0, 5 6 ok acquire 5 0");
    BAD("1 2 ok acquire 5 0, 3 4 ok increment 5 0, 5 6 ok release 5 0,"
        "7 8 ok acquire 6 0, 9 9 ok increment 6 0");
    BAD("1 2 ok acquire 5 0, 3 0 unknown release 5 0, 4 5 ok acquire 6 0, 6 7 ok increment 5 0");
}

static void members_neither_vanish_nor_linger(void **state)
{
    uint64_t one = history_chain(0, 1);

    (void)state;
    GOOD("1 2 ok join 1 0, 3 4 ok read %" PRIu64 " 0, 5 6 ok leave 1 0, 7 8 ok read 0 0", one);
    BAD("1 2 ok join 1 0, 3 4 ok read 0 0, 5 6 ok leave 1 0");
    BAD("1 2 ok join 1 0, 3 4 ok leave 1 0, 5 6 ok read %" PRIu64 " 0", one);
}

/* In the histories of the small file system, the paths 0, 10 and 20 are d0/f0, d1/f0 and d2/f0, 30
 * is link/f0, and one more is f1 there. A %lu is the value of a file with the one line 7. */
#define SEVEN history_chain(0, 7)

static void a_write_by_path_is_not_lost_with_a_file_that_had_gone(void **state)
{
    (void)state;
    GOOD("1 2 ok file-remove 0 0, 3 4 ok file-write 0 7, 5 6 ok file-read 0 %lu", SEVEN);
    BAD("1 2 ok file-remove 0 0, 3 4 ok file-write 0 7, 5 6 ok file-read 0 0");
    BAD("1 2 ok file-rename 1 0, 3 4 ok file-append 0 7, 5 6 ok file-read 0 0");
    BAD("1 2 ok file-write 0 7, 3 4 ok file-remove 0 0, 5 6 ok file-read 0 %lu", SEVEN);
    GOOD("1 4 ok file-write 0 7, 2 3 ok file-remove 0 0, 5 6 ok file-read 0 0");
}

static void a_write_follows_only_a_rename_that_it_overlaps(void **state)
{
    (void)state;
    GOOD("1 6 ok file-write 0 7, 2 3 ok file-rename 0 1, 4 5 ok file-read 1 0,"
         "7 8 ok file-read 1 %lu",
         SEVEN);
    BAD("1 2 ok file-rename 0 1, 3 4 ok file-write 0 7, 5 6 ok file-read 1 %lu", SEVEN);
    BAD("1 2 ok file-write 0 7, 3 4 ok file-rename 0 11, 5 6 ok file-read 11 0");
    BAD("1 2 ok file-write 0 7, 3 4 ok file-rename 0 11, 5 6 ok file-read 0 %lu", SEVEN);
}

static void a_path_goes_where_its_symlink_and_directory_now_lead(void **state)
{
    (void)state;
    GOOD("1 2 ok link-swap 1 0, 3 4 ok file-write 30 7, 5 6 ok file-read 10 %lu", SEVEN);
    BAD("1 2 ok link-swap 1 0, 3 4 ok file-write 30 7, 5 6 ok file-read 0 %lu", SEVEN);
    BAD("1 2 ok file-write 0 7, 3 4 ok link-swap 1 0, 5 6 ok file-remove 30 0,"
        "7 8 ok file-read 0 0");
    GOOD("1 2 ok file-write 0 7, 3 4 ok dir-rename 0 2, 5 6 ok file-read 20 %lu,"
         "7 8 ok file-read 30 0",
         SEVEN);
    BAD("1 2 ok dir-rename 0 2, 3 4 ok file-write 0 7");
    BAD("1 2 ok dir-rename 0 2, 3 4 ok dir-rename 1 0, 5 6 ok file-append 0 7,"
        "7 8 ok file-read 20 %lu",
        SEVEN);
    BAD("1 2 ok dir-rename 0 1");
    BAD("1 2 ok dir-rename 0 2, 3 4 ok dir-rename 0 2");
}

/* At no one moment does the symlink lead to the second directory. */
static void a_walk_is_not_atomic_but_keeps_its_order(void **state)
{
    (void)state;
    GOOD("1 8 ok file-write 30 7, 2 3 ok link-swap 2 0, 4 5 ok dir-rename 0 2,"
         "6 7 ok dir-rename 1 0, 9 9 ok file-read 0 %lu",
         SEVEN);
    BAD("1 8 ok file-write 30 7, 2 3 ok dir-rename 1 2, 4 5 ok link-swap 1 0,"
        "9 9 ok file-read 20 %lu",
        SEVEN);
}

static void a_file_shows_no_empty_state_and_loses_no_append(void **state)
{
    (void)state;
    BAD("1 2 ok file-write 0 7, 3 6 ok file-write 0 8, 4 5 ok file-read 0 0");
    GOOD("1 4 ok file-append 30 8, 2 3 ok file-append 0 7, 5 6 ok file-read 0 %lu",
         history_chain(SEVEN, 8));
    BAD("1 4 ok file-append 30 8, 2 3 ok file-append 0 7, 5 6 ok file-read 0 %lu", SEVEN);
    GOOD("1 2 unknown file-append 0 7, 3 4 ok file-rename 0 11, 5 6 ok file-read 11 0,"
         "7 8 ok file-read 11 %lu",
         SEVEN);
    BAD("1 2 unknown file-append 0 7, 3 4 ok file-read 0 %lu", history_chain(SEVEN, 7));
    BAD("1 2 failed file-write 0 7, 3 4 ok file-read 0 %lu", SEVEN);
}

static void a_lock_is_on_the_file_that_its_path_named(void **state)
{
    (void)state;
    GOOD("1 2 ok file-lock 0 0, 3 4 ok file-unlock 1 0, 5 6 ok file-lock 30 0");
    GOOD("1 2 ok file-lock 0 0, 3 0 unknown file-unlock 1 0, 5 6 ok file-lock 30 0");
    GOOD("1 2 ok file-lock 0 0, 3 4 ok file-remove 0 0, 5 6 ok file-lock 0 0");
    GOOD("1 6 ok file-lock 0 0, 2 3 ok file-remove 0 0, 4 5 ok file-lock 0 0");
    BAD("1 2 ok file-lock 0 0, 3 4 ok file-lock 30 0, 5 6 ok file-unlock 1 0");
    BAD("1 2 ok file-remove 0 0, 3 4 ok file-lock 0 0, 5 6 ok file-lock 0 0");
    BAD("1 2 ok file-lock 0 0, 3 4 ok file-rename 0 1, 5 6 ok file-lock 1 0");
    BAD("1 2 ok file-write 0 7, 3 4 ok file-rename 0 1, 5 6 ok file-lock 0 %lu", SEVEN);
}

static void one_stale_read_is_found_in_a_long_concurrent_history(void **state)
{
    g_autoptr(GString) text = g_string_new("0 0 unknown write 99999 0");

    (void)state;
    for (int i = 1; i <= 1000; i++)
        g_string_append_printf(text, ",%d %d ok write %d 0,%d %d ok read %d 0", 10 * i, 10 * i + 25,
                               i, 10 * i + 1, 10 * i + 19, i);
    GOOD("%s", text->str);
    assert_int_equal(BAD("%s,7000 7001 ok read 600 0", text->str).stuck.start_ns, 7000);
}

static void a_later_line_corrects_an_earlier_and_nonsense_is_refused(void **state)
{
    (void)state;
    BAD("1 0 unknown write 7 0, 3 4 ok read 0 0\n1 1 2 ok write 7 0");
    expect(UNREADABLE, "1 2 ok dance 0 0");
    expect(UNREADABLE, "2 1 ok read 0 0");
    expect(UNREADABLE, "1 2 ok read");
    expect(UNREADABLE, "1 2 ok file-rename 0 2");
    expect(UNREADABLE, "1 2 ok link-swap 3 0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(registers_allow_no_stale_read_or_lost_update),
        cmocka_unit_test(unknown_means_once_or_never_and_failed_means_never),
        cmocka_unit_test(logs_lose_repeat_and_reorder_nothing),
        cmocka_unit_test(queues_give_each_item_once_and_in_order),
        cmocka_unit_test(grants_never_overlap_and_carry_rising_fences),
        cmocka_unit_test(members_neither_vanish_nor_linger),
        cmocka_unit_test(a_write_by_path_is_not_lost_with_a_file_that_had_gone),
        cmocka_unit_test(a_write_follows_only_a_rename_that_it_overlaps),
        cmocka_unit_test(a_path_goes_where_its_symlink_and_directory_now_lead),
        cmocka_unit_test(a_walk_is_not_atomic_but_keeps_its_order),
        cmocka_unit_test(a_file_shows_no_empty_state_and_loses_no_append),
        cmocka_unit_test(a_lock_is_on_the_file_that_its_path_named),
        cmocka_unit_test(one_stale_read_is_found_in_a_long_concurrent_history),
        cmocka_unit_test(a_later_line_corrects_an_earlier_and_nonsense_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
