/* What operators write: config files, mount options, addresses and member lists. And the requests
 * on the metrics port. The parsers that are private to a file are reached by including it. */
#include "server/daemon/server.h"

#define metrics_print(server, body) fputs("metrics\n", body)
#define EXIT_USAGE MOUNT_EXIT_USAGE /* Each program has its own. */

#include "fs/mount/kernel/options.c"    // NOLINT(bugprone-suspicious-include)
#include "server/daemon/metrics_port.c" // NOLINT(bugprone-suspicious-include)
#include "tests/fuzz/fuzz.h"

static bool config_file(struct bytes input, char **error)
{
    g_autofree char *path = text_format("/proc/self/fd/%d", fuzz_file(input));
    struct options o = {0};
    bool sound = config_read(path, CONFIG_MOUNT, set_option, &o, error);

    free(o.servers);
    free(o.keys);
    free(o.unsent_dir);
    free(o.state_dir);
    free((char *)o.logic.root);
    free((char *)o.logic.keep);
    return sound;
}

static bool server_flag(enum flag flag, char *text, char **error)
{
    static struct settings settings;
    struct command command = {.flags = {[FLAG_DATA] = "/data",
                                        [FLAG_ID] = "1",
                                        [FLAG_CLUSTER] = "1=a:1",
                                        [FLAG_INSECURE] = ""}};

    command.flags[flag] = text;
    return settings_parse(&command, &settings, error);
}

static bool http_request(char *text)
{
    static struct server server;
    struct buffer response = {0};

    respond(&server, text, &response);
    INVARIANT(memcmp(response.at, "HTTP/1.1 ", strlen("HTTP/1.1 ")) == 0);
    buffer_free(&response);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { CONFIG = FLAG_SERVER_END, ADDRESSES, HTTP, KINDS };
    static struct address_list addresses;
    struct reader r = reader_of(bytes_of(data, size));
    int kind = reader_u8(&r) % KINDS;
    g_autofree char *text = g_strndup(r.rest.len ? (const char *)r.rest.at : "", r.rest.len);
    g_autofree char *error = NULL;
    bool sound = kind == CONFIG      ? config_file(r.rest, &error)
                 : kind == ADDRESSES ? address_list_parse(text, &addresses, &error)
                 : kind == HTTP      ? http_request(text)
                                     : server_flag(kind, text, &error);

    INVARIANT(sound || (error && *error));
    return 0;
}
