/* metrics_port.c: as much HTTP as a scraper or a load balancer needs: one GET a connection. */
#include "server/daemon/server.h"

#include "lib/base.h"
#include "lib/text.h"

#include <glib.h>

enum { REQUEST_BYTES_MAX = 16 << 10 };

static void forget(struct metrics *m, const struct link *link)
{
    for (size_t i = 0; i < COUNT(m->links); i++) {
        if (m->links[i] == link)
            m->links[i] = NULL;
    }
}

static void on_accepted(void *server, struct link *link)
{
    struct metrics *m = &((struct server *)server)->metrics;
    struct link **slot = &m->links[m->next_link++ % COUNT(m->links)];

    if (*slot)
        link_close(*slot);
    *slot = link;
}

/* Writes the body, and returns the status. */
static const char *answer(struct server *s, const char *method, const char *path, FILE *body)
{
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return "405 Method Not Allowed";
    if (strcmp(path, "/metrics") == 0) {
        metrics_print(s, body);
        return "200 OK";
    }
    if (strcmp(path, "/health") == 0) {
        fprintf(body, "%s\n", server_role_name(s->status.role));
        return s->status.role == ZAB_ELECTING ? "503 Service Unavailable" : "200 OK";
    }
    fputs("There are /metrics and /health.\n", body);
    return "404 Not Found";
}

static void respond(struct server *s, char *request, struct buffer *out)
{
    const char *method = strsep(&request, " ");
    const char *path = request ? strsep(&request, " ?\r\n") : "";
    g_autofree char *body = NULL;
    size_t body_len;
    FILE *to = allocated(open_memstream(&body, &body_len));
    const char *status = answer(s, method, path, to);

    (void)fclose(to);
    g_autofree char *response = text_format("HTTP/1.1 %s\r\n"
                                            "Content-Type: text/plain; version=0.0.4\r\n"
                                            "Content-Length: %zu\r\n"
                                            "Connection: close\r\n\r\n%s",
                                            status, body_len, strcmp(method, "HEAD") ? body : "");
    buffer_put(out, response, strlen(response));
}

static size_t on_received(void *server, struct link *link, struct bytes input)
{
    struct server *s = server;
    g_autofree char *request = g_strndup((const char *)input.at, input.len);

    if (strstr(request, "\n\r\n") || strstr(request, "\n\n"))
        respond(s, request, link_output(link));
    else if (input.len < REQUEST_BYTES_MAX)
        return 0;
    forget(&s->metrics, link);
    link_close(link);
    return input.len;
}

static void on_closed(void *server, struct link *link, const char *why)
{
    (void)why;
    forget(&((struct server *)server)->metrics, link);
}

bool metrics_listen(struct server *s, char **error)
{
    static const struct link_handlers handlers = {
        .opened = on_accepted, .received = on_received, .closed = on_closed};
    struct listener_options options = {
        .address = &s->settings->metrics, .handlers = &handlers, .context = s};

    return s->settings->metrics.port == 0 || listener_new(s->hub, &options, error);
}
