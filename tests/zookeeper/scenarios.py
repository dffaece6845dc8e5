"""scenarios.py NAME [ARGUMENT...]: runs one of these against the cluster of a bats suite."""
import os
import select
import signal
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable

import zkwire as zk

SERVERS = os.environ["ZK_SERVERS"].split(",")
MIB = 1 << 20


def cluster(*words: str) -> str:
    script = Path(__file__).parents[2] / "contrib" / "local-cluster"
    (Path(os.environ["CLUSTER_DIR"]) / "disturbed").touch()
    return subprocess.check_output([script, *words], text=True).strip()


def address_of(host: str) -> str:
    return SERVERS[int(host[1:]) - 1]


def eventually(condition: Callable[[], bool]) -> None:
    give_up = time.monotonic() + zk.PATIENCE_S
    while not condition():
        assert time.monotonic() < give_up, "never became true"
        time.sleep(0.02)


def is_closed(client: zk.Client) -> bool:
    try:
        client.ask(zk.PING)
    except ConnectionError:
        return True
    return False


def word(address: str, letters: str) -> str:
    with zk.dial(address) as link:
        link.sendall(letters.encode())
        return link.makefile().read()


def order() -> None:
    client = zk.Client(address_of(cluster("followers").split()[0]))
    client.do(zk.create("/order", b"0"))
    requests = [r for i in range(1500) for r in (zk.put("/order", b"%d" % i, i), zk.get("/order"))]
    replies = client.pipeline(requests + [zk.get("/order")] * 100 + [zk.sync(), zk.CLOSE])
    assert [r.value[0] for r in replies[1:3000:2]] == [b"%d" % i for i in range(1500)]
    assert all(r.error == 0 for r in replies) and is_closed(client)


def stats() -> None:
    client = zk.Client(SERVERS[0])
    client.pipeline([zk.create("/stats", None), zk.create("/stats/a"), zk.delete("/stats/a")])
    made = client.do(zk.create("/stats/n-", mode=zk.SEQUENTIAL | zk.EPHEMERAL))
    assert made == "/stats/n-0000000001"
    data, stat = client.do(zk.get("/stats"))
    assert (data, stat.version, stat.cversion, stat.children) == (None, 0, 3, 1)
    assert stat.czxid == stat.mzxid < stat.pzxid and stat.ctime == stat.mtime
    assert client.do(zk.exists("/stats/n-0000000001")).owner == client.session
    assert client.do(zk.Request(103, ("/stats",))) == ["/stats/n-0000000001"]
    failed = client.do(zk.multi([zk.create("/stats/b"), zk.delete("/none"), zk.create("/stats/c")]))
    assert failed == [(-1, 0), (-1, zk.NO_NODE), (-1, -2)]
    assert client.do(zk.children("/zookeeper")) == ["config", "quota"]
    client.do(zk.create("/stats/brief", mode=zk.TTL, ttl_ms=50))
    eventually(lambda: "brief" not in client.do(zk.children("/stats")))


def operations() -> None:
    client = zk.Client(SERVERS[0])
    path, stat = client.do(zk.create("/ops", b"value", opcode=15))
    assert (path, stat) == ("/ops", client.do(zk.exists("/ops")))
    assert client.do(zk.create("/ops/box", mode=zk.CONTAINER, opcode=19))[0] == "/ops/box"
    assert client.do(zk.multi([zk.Request(13, ("/ops", 0)), zk.create("/ops/box/n")])) == [
        (13, None), (1, "/ops/box/n")]
    assert client.do(zk.multi([zk.Request(13, ("/ops", 1))])) == [(-1, zk.BAD_VERSION)]
    stat = client.do(zk.exists("/ops"))
    assert client.do(zk.children("/ops", opcode=12)) == (["box"], stat)
    assert client.do(zk.count_below("/ops")) == 2
    assert client.do(zk.multi([zk.get("/ops"), zk.get("/none"), zk.children("/ops")], 22)) == [
        (4, (b"value", stat)), (-1, zk.NO_NODE), (8, ["box"])]
    readable = [(1, "world", "anyone")]
    assert client.ask(zk.set_acl("/ops", readable, 1)).error == zk.BAD_VERSION
    assert client.do(zk.set_acl("/ops", readable, 0)).aversion == 1
    assert client.do(zk.get_acl("/ops"))[0] == readable
    assert client.ask(zk.set_acl("/ops", zk.OPEN)).error == zk.NO_AUTH


def check_and_remove() -> None:
    client, other = zk.Client(SERVERS[0]), zk.Client(SERVERS[0])
    any_kind = 3
    setters = {1: zk.children("/check", True), 2: zk.get("/check", True),
               4: zk.add_watch("/check", False), 5: zk.add_watch("/check", True)}

    def kinds(of: zk.Client) -> set[int]:
        return {kind for kind in range(1, 6) if not of.ask(zk.check_watches("/check", kind)).error}

    client.do(zk.create("/check"))
    for kind, setter in setters.items():
        client.do(setter)
        assert (kinds(client), kinds(other)) == ({kind, any_kind}, set())
        client.do(zk.remove_watches("/check", kind))
        assert client.ask(zk.check_watches("/check", any_kind)).error == zk.NO_WATCHER
        assert client.ask(zk.remove_watches("/check", kind)).error == zk.NO_WATCHER
    client.pipeline(list(setters.values()))
    other.do(zk.put("/check", b""))
    assert client.take_events() == [(zk.WRITTEN, "/check")] and kinds(client) == {1, 3, 4, 5}
    client.do(zk.remove_watches("/check", any_kind))
    other.do(zk.delete("/check"))
    assert client.take_events() == []
    assert client.ask(zk.check_watches("/check", 6)).error == zk.MARSHALLING_ERROR


def lasting_watches() -> None:
    client = zk.Client(SERVERS[0])
    client.pipeline([zk.create("/flat"), zk.create("/deep")])
    client.do(zk.Request(105, (zk.long(0), [], [], [], ["/flat"], ["/deep"])))
    for _ in range(2):
        client.pipeline([zk.create("/flat/n"), zk.delete("/flat/n"), zk.put("/flat", b""),
                         zk.create("/deep/n"), zk.delete("/deep/n")])
        assert client.take_events() == [(zk.CHILDREN_CHANGED, "/flat")] * 2 + [
            (zk.WRITTEN, "/flat"), (zk.CREATED, "/deep/n"), (zk.DELETED, "/deep/n")]


def moving() -> None:
    old, other = zk.Client(SERVERS[0]), zk.Client(SERVERS[2])
    old.do(zk.create("/moving", mode=zk.EPHEMERAL))
    seen = old.ask(zk.get("/moving", True)).zxid
    assert zk.Client(SERVERS[1], session=old.session).timeout_ms == 0
    new = zk.Client(SERVERS[1], session=old.session, password=old.password)
    assert new.session == old.session
    eventually(lambda: is_closed(old))
    other.do(zk.put("/moving", b"missed"))
    new.pipeline([zk.sync(), zk.Request(101, (zk.long(seen), ["/moving"], ["/later"], []))])
    other.do(zk.create("/later"))
    assert new.take_events() == [(zk.WRITTEN, "/moving"), (zk.CREATED, "/later")]


def expiry() -> None:
    silent, pinging = zk.Client(SERVERS[0], timeout_ms=1), zk.Client(SERVERS[1], timeout_ms=1500)
    assert (silent.timeout_ms, pinging.timeout_ms) == (1000, 1500)
    silent.do(zk.create("/expiry", mode=zk.EPHEMERAL))
    pinging.pipeline([zk.sync(), zk.exists("/expiry", True)])
    eventually(lambda: pinging.take_events(zk.PING) == [(zk.DELETED, "/expiry")])
    assert zk.Client(SERVERS[2], session=silent.session, password=silent.password).timeout_ms == 0


def event_before_data() -> None:
    writer, reader = zk.Client(SERVERS[0]), zk.Client(SERVERS[1])
    writer.do(zk.create("/before"))
    reader.do(zk.sync())
    for version in range(100):
        reader.do(zk.get("/before", True))
        sent = writer.send(zk.put("/before", b""))
        while reader.do(zk.exists("/before")).version == version:
            pass
        assert len(reader.events) == version + 1
        writer.receive(*sent)


def failover() -> None:
    leader = cluster("leader")
    client = zk.Client(address_of(cluster("followers").split()[0]))
    client.pipeline([zk.create("/failover"), zk.create("/failover/e", mode=zk.EPHEMERAL)])
    cluster("kill", "-STOP", leader)
    sent = [client.send(zk.put("/failover", b"", version)) for version in range(500)]
    cluster("kill", leader)
    assert [client.receive(*s).value.version for s in sent] == list(range(1, 501))
    assert client.do(zk.children("/failover")) == ["e"]


def read_only() -> None:
    zk.Client(SERVERS[0]).do(zk.create("/alone", b"known"))
    cluster("kill", "s2", "s3")
    eventually(lambda: word(SERVERS[0], "isro") == "ro")
    assert "not currently serving" in word(SERVERS[0], "srvr")
    client = zk.Client(SERVERS[0], read_only=True)
    assert client.read_only and client.do(zk.get("/alone"))[0] == b"known"
    assert client.ask(zk.put("/alone", b"")).error == zk.NOT_READ_ONLY
    cluster("start")
    eventually(lambda: is_closed(client))


def limits() -> None:
    client = zk.Client(SERVERS[0])
    client.do(zk.create("/limits", bytes(MIB)))
    refusals = [
        (zk.put("/limits", bytes(MIB + 1)), zk.BAD_ARGUMENTS),
        (zk.create("/zookeeper/mine"), zk.NO_AUTH),
        (zk.Request(5, ("/limits",)), zk.MARSHALLING_ERROR),
        (zk.Request(16, (None, None, None, zk.long(-1))), zk.RECONFIG_DISABLED),
        (zk.Request(77), zk.UNIMPLEMENTED),
    ]
    assert [r.error for r in client.pipeline([r for r, _ in refusals])] == [e for _, e in refusals]
    client.send(zk.Request(102, (b"",)))
    refusal = client.frame()
    assert refusal.unpack("iqi")[2] == zk.AUTH_FAILED and refusal.blob() is None
    assert all(len(r.value[0]) == MIB for r in client.pipeline([zk.get("/limits")] * 80))
    client.link.sendall(zk.encode(2 * MIB))
    assert is_closed(client)


def acls() -> None:
    owner, other = zk.Client(SERVERS[0]), zk.Client(SERVERS[0])
    other.do(zk.add_watch("/acls", True))
    owner.do(zk.auth("ann:secret"))
    owner.do(zk.create("/acls", acl=[(31, "auth", ""), (1, "ip", "127.0.0.0/8")]))
    owner.do(zk.create("/acls/hidden", acl=[(31, "auth", ""), (1, "ip", "192.0.2.0/24")]))
    assert other.take_events() == [(zk.CREATED, "/acls")]
    assert other.do(zk.get_acl("/acls"))[0] == [(1, "ip", "127.0.0.0/8"), (31, "digest", "ann:x")]
    assert other.ask(zk.get("/acls/hidden")).error == zk.NO_AUTH
    assert other.ask(zk.exists("/acls/hidden", True)).error == zk.NO_AUTH
    assert other.ask(zk.check_watches("/acls/hidden", 2)).error == zk.NO_WATCHER
    assert other.ask(zk.put("/acls", b"")).error == zk.NO_AUTH
    assert owner.do(zk.Request(107)) == [("digest", "ann"), ("ip", "127.0.0.1")]
    assert other.ask(zk.auth("ann", "kerberos")).error == zk.AUTH_FAILED and is_closed(other)


def timeouts(address: str, *asked_ms: str) -> None:
    print(*(zk.Client(address, timeout_ms=int(ms)).timeout_ms for ms in asked_ms))


def turned_away() -> None:
    """Twenty newcomers are turned away within the time for which one that has a session is kept."""
    kept = zk.Client(SERVERS[0])
    cluster("kill", "s2", "s3")
    for _ in range(20):
        try:
            zk.Client(SERVERS[0])
        except ConnectionError:
            continue
        raise AssertionError("a server without a quorum opened a session")
    assert not select.select([kept.link], [], [], 0)[0]


def long_names() -> None:
    client = zk.Client(SERVERS[0])
    client.pipeline([zk.create("/long"), zk.add_watch("/long", True)])
    names = [start + end for start in ("n" * 254, "n" * 255, "中" * 500, "n" * 500000) for end in "ab"]
    for name in names:
        path = "/long/" + name
        assert client.do(zk.create(path, name[-1].encode())) == path
        assert client.ask(zk.create(path)).error == zk.NODE_EXISTS
        below = client.do(zk.create(f"{path}/{name}", mode=zk.SEQUENTIAL | zk.EPHEMERAL))
        assert below == f"{path}/{name}0000000000" and client.do(zk.Request(103, ("/",))) == [below]
        assert client.do(zk.get(path))[0] == name[-1].encode()
        assert client.ask(zk.get(path + "a")).error == zk.NO_NODE
        client.do(zk.delete(below))
        assert client.take_events() == [(zk.CREATED, path), (zk.CREATED, below), (zk.DELETED, below)]
    assert client.do(zk.children("/long")) == sorted(names)
    assert client.ask(zk.create("/long/" + "n" * 300 + "\x01")).error == zk.BAD_ARGUMENTS
    assert not any(reply.error for reply in client.pipeline([zk.delete("/long/" + n) for n in names]))


def large_multis() -> None:
    client = zk.Client(SERVERS[0])
    client.do(zk.create("/m"))
    paths = [f"/m/{i}" for i in range(15000)]
    creates = [zk.create(path) for path in paths]
    failed = client.do(zk.multi([*creates, creates[0]]))
    assert failed == [(-1, 0)] * len(paths) + [(-1, zk.NODE_EXISTS)]
    assert client.do(zk.multi(creates)) == [(1, path) for path in paths]
    assert len(client.do(zk.multi([zk.get(path) for path in paths], 22))) == len(paths)
    checks = [zk.Request(13, ("/", -1))] * 40000
    assert client.do(zk.multi([*checks, *map(zk.delete, paths)]))[-1] == (2, None)
    assert client.do(zk.children("/m")) == []


def holds(path: str) -> None:
    """Has an ephemeral, and closes its session on SIGTERM."""
    client = zk.Client(SERVERS[0], timeout_ms=40000)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    client.do(zk.create(path, b"ttl=20\n", mode=zk.EPHEMERAL))
    while not signal.sigtimedwait([signal.SIGTERM], 1):
        client.do(zk.PING)
    client.do(zk.CLOSE)


def edited(path: str, script: str) -> None:
    """Checks that a script leaves ttl=30 in the same node, and puts ttl=20 back."""
    client = zk.Client(SERVERS[0])
    client.pipeline([zk.auth("ann:secret"), zk.sync()])
    acl, before = client.do(zk.get_acl(path))
    subprocess.run(["bash", "-ec", script], check=True)
    client.do(zk.sync())
    data, after = client.do(zk.get(path))
    assert (data, client.do(zk.get_acl(path))[0]) == (b"ttl=30\n", acl)
    assert after.version > before.version and after.mzxid > before.mzxid, (before, after)
    assert (after.czxid, after.ctime, after.owner) == (before.czxid, before.ctime, before.owner)
    assert client.ask(zk.put(path, b"stale", before.version)).error == zk.BAD_VERSION
    client.do(zk.put(path, b"ttl=20\n", after.version))


def hears(script: str, *requests: str) -> None:
    """Prints what the watches that the requests leave hear of a shell script."""
    client = zk.Client(SERVERS[0])
    client.pipeline([zk.sync(), *(eval(text, vars(zk)) for text in requests)])
    subprocess.run(["bash", "-ec", script], check=True)
    print_events(client)


def missed(script: str, path: str) -> None:
    """Prints what a data watch learns of a shell script that ran while it was away."""
    client = zk.Client(SERVERS[0])
    seen = client.ask(zk.sync()).zxid
    subprocess.run(["bash", "-ec", script], check=True)
    client.pipeline([zk.sync(), zk.Request(101, (zk.long(seen), [path], [], []))])
    print_events(client)


def print_events(client: zk.Client) -> None:
    for kind, path in client.take_events():
        print(("", "created", "deleted", "written")[kind], path)


def tls_client(certificate: str, key: str) -> zk.Client:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if certificate:
        tls.load_cert_chain(certificate, key)
    return zk.Client(SERVERS[0], tls=tls)


def with_tls(certificate: str, key: str) -> None:
    assert "zookeeper" in tls_client(certificate, key).do(zk.children("/"))


def granted_long_name(shared_key: str, limited_key: str, name: str) -> None:
    """The limited key may write below that name only."""
    shared, limited = (tls_client(f"{k}/cert.pem", f"{k}/key.pem") for k in (shared_key, limited_key))
    shared.pipeline([zk.create(f"/{name}"), zk.create(f"/{name}2")])
    assert limited.do(zk.children("/")) == [name, "zookeeper"]
    limited.do(zk.create(f"/{name}/{name}", b"own"))
    assert limited.do(zk.get(f"/{name}/{name}"))[0] == b"own"
    assert limited.ask(zk.get(f"/{name}2")).error == zk.NO_AUTH
    assert limited.ask(zk.create(f"/{name}2/n")).error == zk.NO_AUTH


def fill(address: str, count: str) -> None:
    """Makes a tree of about that many nodes, with some of all that an import must carry over."""
    client = zk.Client(address)
    client.do(zk.auth("ann:secret"))
    requests = [zk.create("/app", None), zk.create("/app/big", bytes(range(256)) * 4000),
                zk.create("/app/private", b"key", [(31, "auth", "")]), zk.create("/app/private/é"),
                zk.create("/other", b"x"), zk.put("/other", b"y"), zk.create("/other/gone"),
                zk.delete("/other/gone"), zk.create("/app/" + "long" * 2000, b"name"),
                zk.create("/app/" + "long" * 2000 + "/@data")]
    for group in range(int(count) // 100):
        requests.append(zk.create(f"/app/{group}", b"%d" % group))
        requests += [zk.create(f"/app/{group}/n", b"%d" % i * i, mode=zk.SEQUENTIAL)
                     for i in range(99)]
    for at in range(0, len(requests), 500):
        assert all(reply.error == 0 for reply in client.pipeline(requests[at:at + 500]))
    client.do(zk.create("/app/ephemeral", mode=zk.EPHEMERAL))


def meddle(port: str, address: str, path: str, times: str) -> None:
    """Relays one connection, and sets the node just before each of its first syncs."""
    with socket.create_server(("127.0.0.1", int(port))) as listener:
        Path("listening").touch()
        near, far, client = listener.accept()[0], zk.dial(address), zk.Client(address)
    left = int(times)
    while data := (ready := select.select([near, far], [], [])[0][0]).recv(MIB):
        if ready is near and data[8:] == zk.encode(9, "/") and (left := left - 1) >= 0:
            client.do(zk.put(path, b"%d" % left))
        (far if ready is near else near).sendall(data)


def dump(address: str) -> None:
    """Prints each persistent node and, if it has had children, takes its next sequence number."""
    client = zk.Client(address)
    client.do(zk.auth("ann:secret"))
    paths = [""]
    while paths:
        batch, paths = paths[:300], paths[300:]
        asked = [(zk.get(p or "/"), zk.get_acl(p or "/"), zk.children(p or "/")) for p in batch]
        replies = iter(client.pipeline([request for three in asked for request in three]))
        for path, got, acl, names in zip(batch, replies, replies, replies):
            data, stat = got.value
            if not stat.owner and path != "/zookeeper":
                probe = zk.create(path + "/", mode=zk.SEQUENTIAL | zk.EPHEMERAL)
                print(path, data, acl.value[0], stat.version, stat.aversion, stat.ctime, stat.mtime,
                      client.do(probe) if stat.cversion else "")
                paths += [f"{path}/{name}" for name in names.value]


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
