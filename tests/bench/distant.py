"""What loopback and a fast disk hide: the cost of each round trip and each sync."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from compare import config_file, latency_rows, shell_loop, warm_up
from harness import Bench, Figures, Program, Row, usual_client
from systems import Coordfs, Word, ZooKeeper, run, words
from wide import fill_queue

DEVICE, TABLE = "delay", 100
LONG_TRIP_SECONDS = 0.02  # It dwarfs all else that a command does.


@contextlib.contextmanager
def delayed(ports: Iterable[int | str], round_trip_seconds: float) -> Iterator[None]:
    """Sends loopback's packets to and from these ports, or ranges of them, through `delay`."""
    rules = [
        words("iif", "lo", "ipproto", "tcp", end, port, "lookup", TABLE, "priority", 1)
        for port in ports
        for end in ("sport", "dport")
    ]
    line = Program("delay", DEVICE, round_trip_seconds / 2)
    with contextlib.ExitStack() as undo:
        undo.callback(line.process.wait)
        undo.callback(line.process.kill)
        line.wait_until_running()
        for name, value in ("route_localnet", 1), ("accept_local", 1), ("rp_filter", 0):
            Path(f"/proc/sys/net/ipv4/conf/{DEVICE}/{name}").write_text(f"{value}")
        # With an IPv6 address and no other, ZooKeeper's C client would refuse 127.0.0.1.
        run("ip", "link", "set", DEVICE, "addrgenmode", "none")
        run("ip", "link", "set", DEVICE, "up", "mtu", 65535)
        run("ip", "route", "add", "127.0.0.1", "dev", DEVICE, "src", "127.0.0.1", "table", TABLE)
        for rule in *rules, words("lookup", "local", "priority", 2):
            run("ip", "rule", "add", *rule)
            undo.callback(run, "ip", "rule", "delete", *rule)
        run("ip", "rule", "delete", "priority", 0)  # It would deliver the packets first.
        undo.callback(run, "ip", "rule", "add", "lookup", "local", "priority", 0)
        yield


def commands(bench: Bench, root: Path) -> dict[str, Callable[[], Figures]]:
    here, local = config_file(bench, root), config_file(bench, bench.scratch)

    def spawn(*command: Word) -> Callable[[], Figures]:
        return partial(bench.files, "spawn", *command)

    def echo() -> Figures:
        return {"p50_us": 1e6 / shell_loop(bench, 'echo x >"$1"', here)["ops_per_s"]}

    def take() -> Figures:
        fill_queue(root / "queue", round(400 * bench.seconds) + 1)  # Each takes 2 ms to sync.
        return bench.files("spawn", "coord", "queue", "take", root / "queue")

    return {
        "`cat`": spawn("cat", here),
        "`echo x > f`": echo,
        "`cp` over a file": spawn("cp", local, here),
        "`sed -i`": spawn("sed", "-i", "s/v/v/", here),
        "`flock f true`": spawn("flock", here, "true"),
        "`coord set`": spawn("coord", "set", here, "x"),
        "`coord queue put`": spawn("coord", "queue", "put", root / "q", "x"),
        "`coord queue take`": take,
    }


def count_round_trips(cluster: Coordfs, runs: dict[str, Callable[[], Figures]]) -> Figures:
    """Those that a command waits for, one after another, between its mount and the server."""
    ports = [cluster.address(server, "native").partition(":")[2] for server in cluster.servers]
    near = {work: measure()["p50_us"] for work, measure in runs.items()}
    with delayed(ports, LONG_TRIP_SECONDS):
        far = {work: measure()["p50_us"] for work, measure in runs.items()}
    return {work: abs(round((far[work] - near[work]) / 1e6 / LONG_TRIP_SECONDS)) for work in runs}


def distant(bench: Bench) -> Iterator[Row]:
    """With 1 ms of round trip between any two hosts, and syncs that take 2 ms longer"""
    preload = f"{bench.programs}/slow_sync.so"
    with (
        Coordfs(bench.scratch, mounts=2, preload=preload).running() as ours,
        ZooKeeper(bench.scratch, preload=preload).running() as theirs,
    ):
        ours.spread_mounts()
        warm_up(bench, theirs, ("set", "get"))
        clients = {"coordfs": usual_client(ours), "ZooKeeper": usual_client(theirs)}
        here, there = (config_file(bench, mount) for mount in ours.mounts)
        runs = commands(bench.briefly(), ours.mounts[0])
        trips = count_round_trips(ours, runs)
        with delayed([ours.ports, theirs.ports], 0.001):
            yield from latency_rows(bench.briefly(), clients, ["p50"])
            events = {
                "coordfs": partial(bench.briefly().files, "inotify", here, there),
                "ZooKeeper": partial(clients["ZooKeeper"].load, "watch", "-t", bench.seconds / 2),
            }
            times = bench.medians(events)["p50_us"]
            yield Row("Write to inotify; to watch", "µs", times, ["ZooKeeper"])
            for work, time in bench.medians(runs)["p50_us"].items():
                yield Row(work, "µs", {"coordfs": time}, counts={"Round trips": trips[work]})
