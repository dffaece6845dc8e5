"""words.py NAME: checks the four-letter words of the cluster of a bats suite."""
import os
import re
import signal
import socket
import sys
import time

import zkwire as zk
from scenarios import SERVERS, address_of, cluster, eventually, word

SUMMARY = r"""Latency min/avg/max: (?P<min>\d+)/(?P<mean>\d+\.\d+)/(?P<max>\d+)
Received: (?P<received>\d+)
Sent: (?P<sent>\d+)
Connections: (?P<connections>\d+)
Outstanding: (?P<outstanding>\d+)
Zxid: 0x(?P<zxid>[0-9a-f]+)
Mode: (?P<mode>\w+)
Node count: (?P<nodes>\d+)
(Proposal sizes last/min/max: -?\d+/-?\d+/(?P<proposal>-?\d+)
)?"""
VERSION = r"Zookeeper version: 3\.8\.0-[^,]*, built on \d{4}-\d\d-\d\d \d\d:\d\d UTC\n"
CLIENT = r" /127\.0\.0\.1:\d+\[[01]\]\(queued=\d+,recved=\d+,sent=\d+\)\n"


def parse(pattern: str, text: str) -> dict[str, str]:
    found = re.fullmatch(pattern, text)
    assert found, text
    return found.groupdict()


def srvr(address: str) -> dict[str, str]:
    return parse(VERSION + SUMMARY, word(address, "srvr"))


def mntr(address: str) -> dict[str, str]:
    return dict(line.split("\t") for line in word(address, "mntr").splitlines())


def traffic() -> None:
    leader = address_of(cluster("leader"))
    eventually(lambda: srvr(leader)["connections"] == "1")
    assert word(leader, "srst") == "Server stats reset.\n"
    client = zk.Client(leader, timeout_ms=600000)
    last = client.pipeline([zk.exists("/traffic", True), zk.create("/traffic", bytes(5000))])[-1]
    stat = parse(f"{VERSION}Clients:\n(?:{CLIENT}){{2}}\n{SUMMARY}", word(leader, "stat"))
    # The greeting, two requests and the word came in. The greeting, two replies and an event left.
    assert (stat["received"], stat["sent"], stat["connections"]) == ("4", "4", "2"), stat
    assert (stat["mode"], stat["outstanding"], int(stat["zxid"], 16)) == ("leader", "0", last.zxid)
    assert 5000 < int(stat["proposal"]) < 5200
    assert int(stat["min"]) <= float(stat["mean"]) <= int(stat["max"])
    own = (rf" /127\.0\.0\.1:{client.link.getsockname()[1]}\[1\]\(queued=0,recved=3,sent=4,"
           rf"sid={client.session:#x},lop=CREA,est=\d{{13}},to=40000,lcxid=0x2,"
           rf"lzxid={last.zxid:#x},lresp=\d+,llat=\d+,minlat=\d+,avglat=\d+,maxlat=\d+\)\n")
    parse(own + CLIENT + "\n", word(leader, "cons"))
    word(leader, "crst")
    assert "recved=0,sent=0,sid=" in word(leader, "cons")
    assert srvr(address_of(cluster("followers").split()[0]))["proposal"] is None


def latency() -> None:
    """A frozen leader is given up only after 400 ms of silence, and the write waits for that."""
    follower = address_of(cluster("followers").split()[0])
    client, leader = zk.Client(follower), cluster("leader")
    word(follower, "srst")
    pid = int(cluster("pid", leader))
    began = time.monotonic()
    os.kill(pid, signal.SIGSTOP)
    client.do(zk.create("/latency"))
    took_ms = 1000 * (time.monotonic() - began)
    assert 0 < int(srvr(follower)["max"]) <= took_ms + 1


def counts() -> None:
    leader = address_of(cluster("leader"))
    client, other = zk.Client(leader), zk.Client(leader)
    eventually(lambda: mntr(leader)["zk_synced_followers"] == "2")
    before = mntr(leader)
    assert int(before["zk_znode_count"]) == client.do(zk.count_below("/")) + 2
    client.pipeline([zk.create("/counts", b"12345"), zk.create("/counts/e", mode=zk.EPHEMERAL),
                     zk.get("/counts", True), zk.children("/counts", True)])
    other.pipeline([zk.get("/counts", True), zk.exists("/counts/none", True)])
    after = mntr(leader)
    grown = {name: int(after[f"zk_{name}"]) - int(before[f"zk_{name}"])
             for name in ("znode_count", "ephemerals_count", "approximate_data_size")}
    assert list(grown.values()) == [2, 1, len("counts12345e")], grown
    assert after["zk_watch_count"] == "4" and after["zk_quorum_size"] == "3"
    assert 0 < int(after["zk_open_file_descriptor_count"]) < int(after["zk_max_file_descriptor_count"])
    assert word(leader, "wchs") == "2 connections watching 2 paths\nTotal watches:3\n"
    other.do(zk.CLOSE)
    eventually(lambda: word(leader, "wchs") == "1 connections watching 1 paths\nTotal watches:1\n")
    client.do(zk.CLOSE)


def dump() -> None:
    client = zk.Client(SERVERS[0])
    client.pipeline([zk.create("/shown", mode=zk.EPHEMERAL),
                     zk.create("/closed", acl=[(4, "world", "anyone")])])
    client.do(zk.create("/closed/secret", mode=zk.EPHEMERAL))
    text = word(SERVERS[0], "dump")
    parse(r"SessionTracker dump:\nGlobal Sessions\(\d+\):\n(0x\w+\t\d+ms\n)+ephemeral nodes dump:\n"
          rf"Sessions with Ephemerals \(1\):\n{client.session:#x}:\n\t/shown\nConnections dump:\n", text)
    assert f"{client.session:#x}\t30000ms\n" in text
    assert f"Global Sessions({text.count('ms' + chr(10))})" in text
    client.do(zk.CLOSE)


def setup() -> None:
    assert (word(SERVERS[0], "ruok"), word(SERVERS[0], "isro")) == ("imok", "rw")
    assert "not a word" in word(SERVERS[0], "wchp")
    lines = word(SERVERS[1], "conf").splitlines()
    for line in ("clientPort=7122", "secureClientPort=-1", "minSessionTimeout=4000", "serverId=2",
                 "maxSessionTimeout=40000", "server.3=127.0.0.1:7131:7131:participant"):
        assert line in lines, line
    assert f"\nhost.name={socket.gethostname()}\n" in word(SERVERS[0], "envi")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
