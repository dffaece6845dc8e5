/* setup.c: the words that tell how the server is set up. */
#include "server/zk/words/words.h"

#include "server/zab/zab.h"

#include <stdlib.h>

enum { MIB_BITS = 20 };

static int server_port_of(const struct member *m)
{
    const char *colon = strrchr(m->address, ':');
    return colon ? (int)strtol(colon + 1, NULL, 10) + 1 : 0;
}

/* One port carries both elections and the log. Catching up has no time limit. */
static void say_ensemble(struct zk_link *l, const struct members *members,
                         const struct member *self)
{
    word_say(l,
             "initLimit=0\nsyncLimit=%" PRIu32 "\nelectionAlg=3\nelectionPort=%d\nquorumPort=%d\n"
             "peerType=%d\nmembership: \n",
             zab_default_tuning.silence_ms / zab_default_tuning.heartbeat_ms, server_port_of(self),
             server_port_of(self), self->kind != MEMBER_VOTER);
    for (const struct member *m = members->at; m < members->at + members->count; m++) {
        const char *colon = strrchr(m->address, ':');

        word_say(l, "server.%" PRIu32 "=%.*s:%d:%d:%s\n", m->id,
                 colon ? (int)(colon - m->address) : 0, m->address, server_port_of(m),
                 server_port_of(m), m->kind == MEMBER_VOTER ? "participant" : "observer");
    }
    word_say(l, "version=0\n");
}

void word_conf(struct zk_link *l)
{
    const struct zab *zab = service_zab(l->service);
    const struct members *members = zab_members(zab);
    uint32_t id = zab_status(zab).id;
    struct zk_host host = word_host(l);

    word_say(l, "clientPort=%d\nsecureClientPort=%d\n", host.port, host.tls_port);
    word_say(l, "dataDir=%s\ndataDirSize=%" PRIu64 "\ndataLogDir=%s\ndataLogSize=%" PRIu64 "\n",
             host.data_directory, host.checkpoint_bytes, host.data_directory, host.log_bytes);
    word_say(l,
             "tickTime=%" PRIu32 "\nmaxClientCnxns=0\nminSessionTimeout=%" PRIu32
             "\nmaxSessionTimeout=%" PRIu32 "\nclientPortListenBacklog=-1\nserverId=%" PRIu32 "\n",
             zab_default_tuning.heartbeat_ms, l->port->options.timeout_ms_min,
             l->port->options.timeout_ms_max, id);
    if (members->count > 1 && members_find(members, id))
        say_ensemble(l, members, members_find(members, id));
}

/* ZooKeeper too says <NA> for what it does not have. */
void word_envi(struct zk_link *l)
{
    struct zk_host host = word_host(l);

    word_say_version(l, "Environment:\nzookeeper.version=", &host);
    word_say(l, "host.name=%s\n", host.system.nodename);
    word_say(l, "java.version=<NA>\njava.vendor=<NA>\njava.home=<NA>\njava.class.path=<NA>\n"
                "java.library.path=<NA>\njava.io.tmpdir=<NA>\njava.compiler=<NA>\n");
    word_say(l, "os.name=%s\nos.arch=%s\nos.version=%s\n", host.system.sysname, host.system.machine,
             host.system.release);
    word_say(l, "user.name=<NA>\nuser.home=<NA>\nuser.dir=<NA>\n");
    word_say(l,
             "os.memory.free=%" PRIu64 "MB\nos.memory.max=%" PRIu64 "MB\nos.memory.total=%" PRIu64
             "MB\n",
             host.free_memory_bytes >> MIB_BITS, host.memory_bytes >> MIB_BITS,
             host.memory_bytes >> MIB_BITS);
    word_say(l, "coordfs.version=" COORD_VERSION "\n");
}
