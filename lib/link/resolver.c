/* resolver.c: looks up a hub's host names on threads of their own, and keeps the last good
 * answers. */
#include "lib/link/resolver.h"

#include "lib/base.h"
#include "lib/link/link.h"
#include "lib/text.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

struct resolver {
    pthread_mutex_t mutex;  /* Guards `hub`. Taken before the hub's own. */
    struct hub *hub;        /* NULL once it has been freed. */
    _Atomic unsigned users; /* The hub, and each lookup. */
    void (*answered)(struct hub *h, const struct name *name);
    struct name *first;
};

struct answer {
    int error;
    struct ip *ips;
    size_t ip_count;
};

struct resolver *resolver_new(struct hub *h,
                              void (*answered)(struct hub *h, const struct name *name))
{
    struct resolver *resolver = allocated(malloc(sizeof *resolver));

    *resolver = (struct resolver){PTHREAD_MUTEX_INITIALIZER, h, 1, answered, NULL};
    return resolver;
}

static void release(struct resolver *resolver)
{
    if (--resolver->users > 0)
        return;
    for (struct name *name = resolver->first, *next; name; name = next) {
        next = name->next;
        free(name->ips);
        free(name);
    }
    free(resolver);
}

void resolver_free(struct resolver *resolver)
{
    pthread_mutex_lock(&resolver->mutex);
    resolver->hub = NULL;
    pthread_mutex_unlock(&resolver->mutex);
    release(resolver);
}

/* nng passes even an IP address through getaddrinfo with AI_ADDRCONFIG, which refuses a family of
 * which the host has no address but the loopback one. */
static bool nng_takes(const char *ip)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_ADDRCONFIG}, *found;

    if (getaddrinfo(ip, NULL, &hints, &found) != 0)
        return false;
    freeaddrinfo(found);
    return true;
}

char *ip_url(const struct ip *ip, uint16_t port)
{
    bool is_taken = nng_takes(ip->text);

    if (strchr(ip->text, ':'))
        return is_taken ? text_format("tcp://[%s]:%d", ip->text, port) : NULL;
    return text_format(is_taken ? "tcp://%s:%d" : "tcp://[::ffff:%s]:%d", ip->text, port);
}

static struct answer look_up(const char *host)
{
    struct addrinfo hints = {.ai_family = nng_takes("::1") ? AF_UNSPEC : AF_INET,
                             .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    struct answer answer = {.error = getaddrinfo(host, NULL, &hints, &found)};

    if (answer.error != 0)
        return answer;
    for (const struct addrinfo *a = found; a; a = a->ai_next) {
        answer.ips = allocated(reallocarray(answer.ips, answer.ip_count + 1, sizeof *answer.ips));
        answer.ip_count += getnameinfo(a->ai_addr, a->ai_addrlen, answer.ips[answer.ip_count].text,
                                       sizeof answer.ips->text, NULL, 0, NI_NUMERICHOST) == 0;
    }
    freeaddrinfo(found);
    return answer;
}

/* A nameserver may shuffle the addresses, so `turn` follows its address to the new index. */
static void take_answer(struct name *name, struct answer answer)
{
    size_t turn = 0;

    name->answered_ms = clock_now_ms();
    name->error = answer.error;
    if (answer.error != 0)
        return;
    for (size_t i = 0; i < answer.ip_count && name->ip_count > 0; i++)
        if (strcmp(answer.ips[i].text, name->ips[name->turn % name->ip_count].text) == 0)
            turn = i;
    free(name->ips);
    name->ips = answer.ips;
    name->ip_count = answer.ip_count;
    name->turn = turn;
}

static void *run_lookup(void *context)
{
    struct name *name = context;
    struct resolver *resolver = name->resolver;
    struct answer answer = look_up(name->host);

    pthread_mutex_lock(&resolver->mutex);
    if (resolver->hub) {
        hub_lock(resolver->hub);
        name->is_being_looked_up = false;
        take_answer(name, answer);
        resolver->answered(resolver->hub, name);
        hub_unlock(resolver->hub);
    } else {
        free(answer.ips);
    }
    pthread_mutex_unlock(&resolver->mutex);
    release(resolver);
    return NULL;
}

void name_refresh(struct name *name, int64_t age_ms)
{
    int64_t now_ms = clock_now_ms();
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t signals;

    if (name->is_literal || name->is_being_looked_up ||
        (name->answered_ms != 0 && now_ms < name->answered_ms + age_ms))
        return;
    hub_blocked_signals(&signals);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &signals);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    name->asked_ms = now_ms;
    name->resolver->users++;
    name->is_being_looked_up = pthread_create(&thread, &attributes, run_lookup, name) == 0;
    pthread_attr_destroy(&attributes);
    if (!name->is_being_looked_up) {
        name->resolver->users--;
        take_answer(name, (struct answer){.error = EAI_MEMORY});
    }
}

void name_resolve_now(struct name *name)
{
    if (name->ip_count == 0)
        take_answer(name, look_up(name->host));
}

static void add_ip(struct name *name, const char *text)
{
    name->ips = allocated(reallocarray(name->ips, name->ip_count + 1, sizeof *name->ips));
    snprintf(name->ips[name->ip_count++].text, sizeof name->ips->text, "%s", text);
}

static struct name *find_host(struct resolver *resolver, const char *host)
{
    struct name *name;

    for (name = resolver->first; name; name = name->next)
        if (strcmp(name->host, host) == 0)
            return name;
    name = allocated(malloc(sizeof *name));
    *name = (struct name){.resolver = resolver, .next = resolver->first};
    resolver->first = name;
    snprintf(name->host, sizeof name->host, "%s", host);
    name->is_literal = strchr(host, ':') || inet_pton(AF_INET, host, &(struct in_addr){0}) == 1;
    if (name->is_literal)
        add_ip(name, host);
    return name;
}

struct name *resolver_find(struct resolver *resolver, const struct address *address)
{
    char host[ADDRESS_TEXT_BYTES];

    address_host(address, host);
    return find_host(resolver, host);
}

char *resolver_save(const struct resolver *resolver)
{
    char *text;
    size_t len;
    FILE *lines = allocated(open_memstream(&text, &len));

    for (const struct name *name = resolver->first; name; name = name->next)
        for (size_t i = 0; i < name->ip_count && !name->is_literal; i++)
            fprintf(lines, "%s %s\n", name->ips[i].text, name->host);
    fclose(lines);
    return text;
}

void resolver_restore(struct resolver *resolver, const char *saved)
{
    char *copy = allocated(strdup(saved)), *rest = copy;

    for (const char *ip; (ip = strsep(&rest, " ")) && rest;)
        add_ip(find_host(resolver, strsep(&rest, "\n")), ip);
    free(copy);
}

bool resolver_is_pending(const struct resolver *resolver)
{
    for (const struct name *name = resolver->first; name; name = name->next)
        if (name->is_being_looked_up && name->answered_ms == 0 && name->ip_count == 0)
            return true;
    return false;
}

char *name_trouble(const struct name *name)
{
    if (name->error == 0)
        return text_format("DNS has not answered for its name yet");
    return text_format("its name does not resolve (DNS: %s)", gai_strerror(name->error));
}
