#!/usr/bin/python3
"""differential.py HOST:PORT HOST:PORT SEEDS: sends the same random requests to two new servers, and
fails at the first reply or event that differs.

Times are ignored. A zxid is compared as the step that made it, and a session as its place.
The first server is ZooKeeper 3.8.0, four of whose faults are avoided:
  - Its exists checks no ACL, so it is asked for the data first, as 3.8.4 in effect does.
  - It keeps one kind of watch for a path and connection, so each connection here sets one kind.
  - Its checkWatches succeeds if anybody watches the path, so that is not sent.
  - A write may be checked against the ACL from before a setACL, so that is not pipelined.
"""
import base64
import hashlib
import random
import sys
from collections import Counter
from typing import Any

import zkwire as zk

SESSIONS, PERSISTENT_WATCHER, RECURSIVE_WATCHER = 4, 2, 3
STEPS = 500
USERS = ["ann:secret", "bob:hunter2"]

LONG = "dubbo%3A%2F%2F" + "x" * 300
SHORT_FORM = LONG[:160] + "~" + hashlib.sha256(LONG.encode()).hexdigest()[:32]
# The third becomes too long for a file only with a sequence number.
NAMES = ["b", "é", "n" * 250, LONG, LONG + "y", SHORT_FORM, "中" * 2000, "@data"]


def digest(user: str) -> str:
    hashed = base64.b64encode(hashlib.sha1(user.encode()).digest()).decode()
    return user.split(":")[0] + ":" + hashed


ENTRIES = [("world", "anyone")] * 4 + [("auth", ""), ("ip", "127.0.0.0/9"), ("ip", "192.0.2.1"),
                                       *(("digest", digest(user)) for user in USERS)]
BAD_ENTRIES = [("world", "me"), ("digest", "ann"), ("ip", "1.2.3.4/33"), ("ip", "x"), ("none", "x")]


class Side:
    """One server, with what it takes to make its replies comparable."""

    def __init__(self, address: str, is_zookeeper: bool) -> None:
        self.address, self.is_zookeeper = address, is_zookeeper
        self.clients = [zk.Client(address) for _ in range(SESSIONS)]
        self.steps: dict[int, int] = {}

    def plain(self, value: Any) -> Any:
        if isinstance(value, zk.Stat):
            places = {0: 0} | {c.session: place + 1 for place, c in enumerate(self.clients)}
            zxids = {name: self.steps.get(getattr(value, name), -1)
                     for name in ("czxid", "mzxid", "pzxid")}
            return value._replace(ctime=0, mtime=0, owner=places[value.owner], **zxids)
        return [self.plain(v) for v in value] if isinstance(value, (list, tuple)) else value

    def ask(self, client: zk.Client, requests: list[zk.Request]) -> list[zk.Reply]:
        place = next((i for i, request in enumerate(requests) if request.opcode == 3), None)
        if place is None or not self.is_zookeeper:
            return client.pipeline(requests)
        *replies, read = client.pipeline([*requests[:place], zk.get(requests[place].fields[0])])
        replies.append(read if read.error == zk.NO_AUTH else client.ask(requests[place]))
        return replies + self.ask(client, requests[place + 1:])

    def run(self, step: int, who: int, requests: list[zk.Request]) -> tuple[Any, Any]:
        replies = self.ask(self.clients[who], requests)
        for place, (request, reply) in enumerate(zip(requests, replies)):
            if request.opcode in (-11, 1, 2, 5, 7, 14, 15, 19, 21):
                self.steps.setdefault(reply.zxid, 100 * step + place)
        closed = requests == [zk.CLOSE]
        if closed:
            self.clients[who].hang_up()
            self.clients[who] = zk.Client(self.address)
        events = [client.take_events(zk.PING) for client in self.clients]
        # A session's ephemerals go in no set order.
        return ([(r.error, self.plain(r.value)) for r in replies],
                [sorted(heard) for heard in events] if closed else events)


class Dice(random.Random):
    def __init__(self, seed: int, base: str) -> None:
        super().__init__(seed)
        self.base = base
        self.names = ["a", *self.sample(NAMES, 2)]
        self.numbered: list[str] = []

    def rarely(self, odds: int = 20) -> bool:
        return self.randrange(odds) == 0

    def good_path(self) -> str:
        depth = self.choice((1, 1, 2, 2, 3))
        return self.base + "".join("/" + self.choice(self.names) for _ in range(depth))

    def path(self, may_be_base: bool = True) -> str:
        path = self.good_path()
        if self.rarely():
            return self.choice([path + "/", path + "//a", path + "/.", path + "/../a", path[1:],
                                path + "\0", path + "\x01", path + "\ue000", path + "\U0001f600"])
        if self.rarely(10) and self.numbered:
            return self.choice(self.numbered)
        return (self.base or "/") if may_be_base and self.rarely(10) else path

    def data(self) -> Any:
        return self.choice([None, b"", b"value", self.randbytes(self.randrange(1500))])

    def acl(self) -> zk.Acl:
        if not self.rarely(4):
            return zk.OPEN
        return [(self.choice((31, 31, 30, 15, 1, 16, self.randrange(32))),
                 *self.choice(BAD_ENTRIES if self.rarely() else ENTRIES))
                for _ in range(self.choice((0, 1, 1, 2, 2, 3)))]

    def version(self) -> int:
        return self.choice((-1, -1, -1, 0, 1))

    def create(self, alone: bool) -> zk.Request:
        mode = self.choice((0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6))
        ttl_ms = self.choice((3600000, 3600000, 0, 1 << 41)) if mode >= zk.TTL else None
        opcode = 19 if mode == zk.CONTAINER else self.choice((1, 15)) if alone else 1
        if alone and self.rarely():
            mode = self.choice((0, 5, 7, -1))
        return zk.create(self.path(False), self.data(), self.acl(), mode, opcode, ttl_ms)

    def write(self, alone: bool = True) -> zk.Request:
        path = self.path(False)
        return self.choice([
            self.create(alone), self.create(alone), zk.delete(path, self.version()),
            zk.put(self.path(), self.data(), self.version()),
            zk.set_acl(path, self.acl(), self.version()) if alone
            else zk.Request(13, (path, self.version())),
        ])

    def read(self, who: int) -> zk.Request:
        path = self.path()
        if not self.base and self.rarely(10):
            path = "/zookeeper" + self.choice(("", "/quota", "/config", "/none"))
        one_shot = who < PERSISTENT_WATCHER
        watch = one_shot and self.rarely(2)
        watches = zk.remove_watches(path, self.choice((1, 2, 3)) if one_shot else 3)
        return self.choice([
            zk.exists(path, watch), zk.get(path, watch), zk.get_acl(path),
            zk.children(path, watch, self.choice((8, 12))), zk.count_below(path),
            zk.Request(103, (self.choice(("/", path)),)), zk.Request(107), zk.sync(), watches,
            zk.multi([zk.get(path), zk.children(self.path()), zk.get(self.path())], 22),
            zk.exists(path, True) if one_shot else zk.add_watch(path, who == RECURSIVE_WATCHER),
        ])

    def one(self, who: int) -> zk.Request:
        if self.rarely(8):
            return zk.multi([self.write(False) for _ in range(self.randrange(4))])
        return self.write() if self.rarely(2) else self.read(who)

    def large_multi(self) -> zk.Request:
        """Leaves one of its nodes. It may end with a write that fails."""
        top = f"{self.base}/many{self.randrange(1 << 30)}"
        paths = [f"{top}/{i}" for i in range(self.randrange(520, 2500))]
        return zk.multi([zk.create(top), *map(zk.create, paths), zk.put(paths[-1], b"last"),
                         *map(zk.delete, paths[1:]),
                         *(self.write(False) for _ in range(self.randrange(2)))])

    def step(self, who: int, last_zxid_is_old: bool) -> list[zk.Request]:
        if self.rarely(100):
            return [zk.CLOSE]
        if self.rarely(150):
            return [self.large_multi()]
        if self.rarely(40):
            return [zk.auth(self.choice(USERS))]
        if who < PERSISTENT_WATCHER and self.rarely(40):
            since = zk.long(0 if last_zxid_is_old else 1 << 62)
            return [zk.Request(101, (since, *([self.good_path()] for _ in range(3))))]
        if self.rarely(4):
            return [r for r in (self.one(who) for _ in range(6)) if r.opcode != 7]
        return [self.one(who)]


def compare(addresses: list[str], seed: int, seen: Counter[str]) -> None:
    """Seed 0 works in the root, and must run first."""
    sides = [Side(address, address == addresses[0]) for address in addresses]
    dice = Dice(seed, f"/seed{seed}" if seed else "")
    for step in range(STEPS):
        who = dice.randrange(SESSIONS)
        requests = [zk.create(dice.base)] if seed and not step else dice.step(who, dice.rarely(2))
        theirs, ours = (side.run(step, who, requests) for side in sides)
        if theirs != ours:
            sys.exit(f"seed {seed}, step {step}, session {who}: {requests}\n"
                     f"{addresses[0]}: {theirs}\n{addresses[1]}: {ours}")
        for request, (error, value) in zip(requests, ours[0]):
            seen[f"error {error}" if error else "ok"] += 1
            if request.opcode == 1 and not error and value[-10:].isdigit():
                dice.numbered.append(value)
            if request.opcode == 1 and not error and len(value.split("/")[-1].encode()) > 255:
                seen["long names made"] += 1
            if request.opcode == 14 and len(request.fields) > 1025 and value[0][0] != -1:
                seen["large multis applied"] += 1
        seen["events"] += sum(map(len, ours[1]))
    for side in sides:
        for client in side.clients:
            client.do(zk.CLOSE)


def main() -> None:
    seen: Counter[str] = Counter()
    for seed in range(int(sys.argv[3])):
        compare(sys.argv[1:3], seed, seen)
    print("the same:", ", ".join(f"{count} {what}" for what, count in sorted(seen.items())))


if __name__ == "__main__":
    main()
