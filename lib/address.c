/* address.c: parses the addresses of servers: HOST:PORT, or the path of a socket. */
#include "lib/address.h"

#include "lib/base.h"
#include "lib/text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

enum { SOCKET_PATH_BYTES_MAX = sizeof((struct sockaddr_un *)0)->sun_path - 1 };

static bool is_host(const char *host, size_t len)
{
    if (len == 0 || len > ADDRESS_HOST_BYTES_MAX)
        return false;
    if (len > 2 && host[0] == '[' && host[len - 1] == ']') {
        char inner[ADDRESS_HOST_BYTES_MAX];
        struct in6_addr parsed;

        snprintf(inner, sizeof inner, "%.*s", (int)len - 2, host + 1);
        return inet_pton(AF_INET6, inner, &parsed) == 1;
    }
    for (size_t i = 0; i < len; i++) {
        if (!isalnum((unsigned char)host[i]) && !strchr(".-_", host[i]))
            return false;
    }
    return true;
}

static bool is_path(const char *text)
{
    return strchr(text, '/') && !strstr(text, "://");
}

static bool parse_host_and_port(const char *text, struct address *address, char **error)
{
    const char *colon = strrchr(text, ':');
    uint64_t port;

    if (!colon || !is_host(text, (size_t)(colon - text)))
        return text_fail(error, "'%s' is neither HOST:PORT nor the path of a socket", text);
    if (!text_to_number(colon + 1, 1, UINT16_MAX, &port))
        return text_fail(error, "'%s' has no port from 1 to %d", text, UINT16_MAX);
    address->port = (uint16_t)port;
    snprintf(address->text, sizeof address->text, "%.*s:%d", (int)(colon - text), text,
             address->port);
    return true;
}

static bool parse_path(const char *text, struct address *address, char **error)
{
    char *path = text_absolute_path(text);
    int len = snprintf(address->text, sizeof address->text, "%s", path);

    free(path);
    address->port = 0;
    return len <= SOCKET_PATH_BYTES_MAX ||
           text_fail(error, "%s: a socket's full path can have at most %d bytes", text,
                     SOCKET_PATH_BYTES_MAX);
}

bool address_parse(const char *text, struct address *address, char **error)
{
    char *copy = allocated(strdup(text));
    const char *trimmed = text_trim(copy);
    bool parsed = is_path(trimmed) ? parse_path(trimmed, address, error)
                                   : parse_host_and_port(trimmed, address, error);

    free(copy);
    return parsed;
}

static bool list_add(struct address_list *list, const char *text, char **error)
{
    if (list->count == COUNT(list->at))
        return text_fail(error, "a cluster has at most %d servers", COORD_SERVERS_MAX);
    return address_parse(text, &list->at[list->count++], error);
}

bool address_list_parse(const char *text, struct address_list *list, char **error)
{
    char *copy = allocated(strdup(text)), *rest = copy;
    const char *separators = strchr(text, '/') && !strchr(text, ':') ? "" : ",";
    bool parsed = true;

    list->count = 0;
    for (char *item; parsed && (item = strsep(&rest, separators));) {
        if (*text_trim(item) != '\0')
            parsed = list_add(list, item, error);
    }
    free(copy);
    for (size_t i = 0; parsed && list->count > 1 && i < list->count; i++) {
        if (address_is_socket(&list->at[i]))
            return text_fail(error, "'%s' mixes a socket's path with other servers", text);
    }
    return parsed && (list->count > 0 || text_fail(error, "no server is named"));
}

void address_host(const struct address *address, char host[ADDRESS_TEXT_BYTES])
{
    const char *start = address->text + (address->text[0] == '[');

    snprintf(host, ADDRESS_TEXT_BYTES, "%.*s",
             (int)strcspn(start, start == address->text ? ":" : "]"), start);
}

struct address address_for_peers(const char *host_and_port)
{
    const char *colon = strrchr(host_and_port, ':');
    struct address next = {0};
    uint64_t port;

    if (colon && text_to_number(colon + 1, 1, UINT16_MAX - 1, &port)) {
        next.port = (uint16_t)(port + 1);
        snprintf(next.text, sizeof next.text, "%.*s:%d", (int)(colon - host_and_port),
                 host_and_port, next.port);
    }
    return next;
}

const char *address_path_trouble(const char *text)
{
    struct stat file;

    if (!is_path(text))
        return NULL;
    if (stat(text, &file) != 0)
        return strerror(errno);
    if (S_ISDIR(file.st_mode))
        return "it is a directory, not a socket";
    return S_ISSOCK(file.st_mode) ? NULL : "it is not a socket";
}
