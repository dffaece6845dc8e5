/* words.c: which words there are, and what their answers share. */
#include "server/zk/words/words.h"

#include "lib/base.h"

#include <glib.h>
#include <time.h>

/* Clients choose their features by the number in front. */
#define VERSION "3.8.0-coordfs-" COORD_VERSION

void word_say(struct zk_link *l, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    buffer_put(connection_writer(l->connection), text, strlen(text));
}

struct zk_host word_host(const struct zk_link *l)
{
    const struct zk_port_options *options = &l->port->options;
    struct zk_host host = {.data_directory = ""};

    if (options->describe_host)
        options->describe_host(options->context, &host);
    return host;
}

void word_say_version(struct zk_link *l, const char *label, const struct zk_host *host)
{
    char date[sizeof "2000-01-01 00:00"] = "";
    struct tm built;

    if (gmtime_r(&(time_t){host->built_s}, &built))
        (void)strftime(date, sizeof date, "%F %R", &built);
    word_say(l, "%s" VERSION ", built on %s UTC\n", label, date);
}

static void word_ruok(struct zk_link *l)
{
    word_say(l, "imok");
}

static void word_isro(struct zk_link *l)
{
    word_say(l, service_is_serving(l->service) ? "rw" : "ro");
}

bool zk_answer_word(struct zk_link *l, struct bytes word)
{
    static const struct {
        const char *word;
        void (*answer)(struct zk_link *l);
        bool needs_leader;
        bool is_public; /* It tells nothing of other keys' clients, and changes nothing. */
    } words[] = {
        {"ruok", word_ruok, false, true},  {"isro", word_isro, false, true},
        {"envi", word_envi, false, false}, {"conf", word_conf, false, false},
        {"srvr", word_srvr, true, true},   {"stat", word_stat, true, false},
        {"mntr", word_mntr, true, true},   {"cons", word_cons, true, false},
        {"wchs", word_wchs, true, false},  {"dump", word_dump, true, false},
        {"srst", word_srst, true, false},  {"crst", word_crst, true, false},
    };
    struct key_rights rights = connection_rights(l->connection);

    for (size_t i = 0; i < word.len; i++)
        if (word.at[i] < 'a' || word.at[i] > 'z')
            return false;
    zk_count_received(l);
    for (size_t i = 0; i < COUNT(words); i++) {
        if (!bytes_equal(word, bytes_of_text(words[i].word)))
            continue;
        if (words[i].is_public ? rights.error != 0 : !key_reads_all(&rights))
            word_say(l, "This key may not ask for %s\n", words[i].word);
        else if (words[i].needs_leader && !service_is_serving(l->service))
            word_say(l, "This ZooKeeper instance is not currently serving requests\n");
        else
            words[i].answer(l);
        return true;
    }
    word_say(l, "%.*s is not a word that coordd answers.\n", (int)word.len, (const char *)word.at);
    return true;
}
