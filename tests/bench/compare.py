"""coordfs beside ZooKeeper and etcd. Each group's first line heads its table."""

import os
import random
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from harness import Bench, Client, Figures, Program, Row, usual_client
from systems import Coordfs, Etcd, System, Word, ZooKeeper, run, words

PIPELINED = ("-c", 3, "-w", 256)
WARM_UP_RUNS_MAX = 10
CHANGES = 200  # That a fleet is told of.
NATIVE = "coordfs, native"
PROJECTED = "coordfs, projected to 10,000"


def ours(bench: Bench, mounted: bool = False) -> Coordfs:
    name = "mounted" if mounted else "coordfs"
    if name not in bench.shared:
        system = Coordfs(bench.scratch, mounts=3 if mounted else 0)
        bench.shared[name] = bench.cleanup.enter_context(system.running())
        system.spread_mounts()
    cluster = bench.shared[name]
    assert isinstance(cluster, Coordfs)
    return cluster


def warm_up(
    bench: Bench, system: System, workloads: Iterable[str] = ("set", "create", "get", "watch")
) -> None:
    """The JVM must have compiled every path that is timed: each runs until it stops gaining."""
    for workload in workloads:
        best = 0.0
        for _ in range(WARM_UP_RUNS_MAX):
            figures = usual_client(system).load(workload, *PIPELINED, "-t", 2 * bench.seconds)
            if figures["ops_per_s"] < 1.05 * best:
                break
            best = figures["ops_per_s"]


def peer(bench: Bench, kind: type[ZooKeeper] | type[Etcd]) -> System:
    if kind.name not in bench.shared:
        bench.shared[kind.name] = bench.cleanup.enter_context(kind(bench.scratch).running())
        if kind is ZooKeeper:
            warm_up(bench, bench.shared[kind.name])
    return bench.shared[kind.name]


def all_clients(bench: Bench) -> dict[str, Client]:
    return {
        "coordfs": usual_client(ours(bench)),
        NATIVE: Client(ours(bench), "native"),
        "ZooKeeper": usual_client(peer(bench, ZooKeeper)),
        "etcd": usual_client(peer(bench, Etcd)),
    }


def side_by_side(bench: Bench, measure: Callable[[Client], Figures]) -> dict[str, Figures]:
    return bench.medians({column: partial(measure, c) for column, c in all_clients(bench).items()})


def throughput(bench: Bench) -> Iterator[Row]:
    """Throughput: 3 sessions with 256 requests in flight on each"""

    def measure(workload: str, client: Client) -> Figures:
        servers, before = client.system.leader_first(), client.system.cpu_seconds()
        figures = client.load(workload, *PIPELINED, "-t", bench.seconds, servers=servers)
        return figures | {"cpu_us": (client.system.cpu_seconds() - before) * 1e6 / figures["ops"]}

    sets = side_by_side(bench, partial(measure, "set"))
    yield Row("Pipelined sets", "/s", sets["ops_per_s"], ["ZooKeeper"])
    for work, workload in (("Pipelined creates", "create"), ("Pipelined reads", "get")):
        rates = side_by_side(bench, partial(measure, workload))["ops_per_s"]
        yield Row(work, "/s", rates, ["ZooKeeper"])
    yield Row("Server CPU per write", "µs", sets["cpu_us"], ["ZooKeeper"])


def latency_rows(bench: Bench, clients: dict[str, Client], ranks: list[str]) -> Iterator[Row]:
    works = {"set": "Serial write", "get": "Serial read", "watch": "Write to watch"}
    for workload, work in works.items():
        timed = (workload, "-t", bench.seconds)
        times = bench.medians({column: partial(c.load, *timed) for column, c in clients.items()})
        for rank in ranks:
            yield Row(f"{work}, {rank}", "µs", times[f"{rank}_us"], ["ZooKeeper"])


def latency(bench: Bench) -> Iterator[Row]:
    """Latency: one request at a time, at the leader"""
    yield from latency_rows(bench, all_clients(bench), ["p50", "p99"])


def failover(bench: Bench) -> Iterator[Row]:
    """Failover: the longest wait of a serial writer at a follower"""
    frozen_zookeeper: list[Figures] = []

    def gap(freeze: bool, client: Client) -> Figures:
        leader, *followers = client.system.leader_first()
        pid = client.system.pid(leader)
        writer = client.start("gap", servers=followers)
        writer.wait_until_running()
        time.sleep(random.uniform(0.1, 0.2))  # At any point between heartbeats.
        if freeze:
            os.kill(pid, signal.SIGSTOP)
        else:
            client.system.kill(leader)
        time.sleep(0.05)
        gap_ms = writer.longest_wait_ms()
        if freeze:
            os.kill(pid, signal.SIGCONT)
        else:
            client.system.start()
        client.system.leader_first()
        return {"gap_ms": gap_ms}

    def frozen_gap(client: Client) -> Figures:
        """ZooKeeper's is a ten-second timer, so one run tells as much as several."""
        if not isinstance(client.system, ZooKeeper):
            return gap(True, client)
        frozen_zookeeper[:] = frozen_zookeeper or [gap(True, client)]
        return frozen_zookeeper[0]

    killed = side_by_side(bench, partial(gap, False))["gap_ms"]
    yield Row("Write gap, leader killed", "ms", killed, ["ZooKeeper"])
    frozen = side_by_side(bench, frozen_gap)["gap_ms"]
    yield Row("Write gap, leader frozen", "ms", frozen, ["ZooKeeper", "etcd"])
    bench.drop_shared()  # Restarted JVMs are cold.


def time_start(system: System) -> float:
    client = usual_client(system).start("ready", servers=list(system.servers))
    client.wait_until_running()
    system.start()
    return client.figures()["ready_ms"]


def footprint(bench: Bench) -> Iterator[Row]:
    """Start-up, and the memory of the largest server, with values of 100 bytes"""
    some, many = bench.scaled(100_000), bench.scaled(1_000_000)
    cold: Figures = {}
    restart: Figures = {}
    idle: Figures = {}
    full: Figures = {}
    for system in Coordfs(bench.scratch), ZooKeeper(bench.scratch), Etcd(bench.scratch):
        with system.scrapped():
            client = usual_client(system)
            cold[system.name] = time_start(system)
            system.leader_first()
            idle[system.name] = system.resident_megabytes()
            client.load("create", *PIPELINED, "-n", some)
            system.kill(*system.servers)
            restart[system.name] = time_start(system)
            if not isinstance(system, Etcd):
                client.load("create", *PIPELINED, "-n", many - some)
                full[system.name] = system.resident_megabytes()
    yield Row("Cold start to first write", "ms", cold, ["ZooKeeper"])
    yield Row(f"Restart with {some:,} nodes", "ms", restart, ["ZooKeeper"])
    yield Row("Memory, idle", "MB", idle, ["ZooKeeper"])
    yield Row(f"Memory, {many:,} nodes", "MB", full, ["ZooKeeper"])


def config_file(bench: Bench, root: Path) -> Path:
    path = root / "config/app/db.conf"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("v" * 100)
    return path


def shell_loop(bench: Bench, command: str, *arguments: Word) -> Figures:
    """How often a second bash runs the command."""
    script = f"""start=${{EPOCHREALTIME/./}}
        for ((n = 0; ${{EPOCHREALTIME/./}} - start < {bench.seconds * 1e6:.0f}; n++)); do
            {command} || exit
        done
        echo $((n * 1000000 / (${{EPOCHREALTIME/./}} - start)))"""
    return {"ops_per_s": float(run("bash", "-c", script, "bash", *arguments))}


def shell(bench: Bench) -> Iterator[Row]:
    """Through the mount"""
    mounts = ours(bench, mounted=True).mounts
    zookeeper, etcd = usual_client(peer(bench, ZooKeeper)), usual_client(peer(bench, Etcd))
    here, local = config_file(bench, mounts[0]), config_file(bench, bench.scratch)
    everywhere = [mount / here.relative_to(mounts[0]) for mount in mounts]
    endpoints = etcd.hosts().split(",")
    run("sync", *mounts)

    def row(work: str, unit: str, **runs: Callable[[], Figures]) -> Row:
        figures = bench.medians(runs)["ops_per_s" if unit == "/s" else "p50_us"]
        return Row(work, unit, figures, list(runs)[1:])

    yield row(
        "`cat` of a config file", "/s",
        coordfs=lambda: bench.files("spawn", "cat", here),
        disk=lambda: bench.files("spawn", "cat", local),
    )  # fmt: skip
    yield row(
        "open, read, close at depth 3; a get", "µs",
        coordfs=lambda: bench.files("read", here),
        ZooKeeper=lambda: zookeeper.load("get", "-t", bench.seconds),
    )  # fmt: skip
    yield row(
        "`echo x > f`; `etcdctl put`", "/s",
        coordfs=lambda: shell_loop(bench, 'echo x >"$1"', here),
        etcd=lambda: shell_loop(bench, 'etcdctl --endpoints "$1" put f x >/dev/null', endpoints[0]),
    )  # fmt: skip
    yield row(
        "Write to inotify on another mount; to watch", "µs",
        coordfs=lambda: bench.files("inotify", here, everywhere[1]),
        ZooKeeper=lambda: zookeeper.load("watch", "-t", bench.seconds),
    )  # fmt: skip
    flocks: list[list[Word]] = [["spawn", "flock", everywhere[n % 3], "true"] for n in range(8)]
    etcd_locks: list[list[Word]] = [
        ["spawn", "etcdctl", "--endpoints", endpoints[n % 3], "lock", "l", "true"] for n in range(8)
    ]
    yield row(
        "`flock` hand-offs among 8; `etcdctl lock`", "/s",
        coordfs=lambda: bench.together(flocks),
        etcd=lambda: bench.together(etcd_locks),
    )  # fmt: skip


def verbs(bench: Bench) -> Iterator[Row]:
    """`coord`, each time as a new process, beside `cat` and a bare commit"""
    path = config_file(bench, ours(bench, mounted=True).mounts[0])
    writer, spawn = Client(ours(bench), "native"), partial(bench.briefly().files, "spawn")
    times = bench.medians(
        {
            "`cat`": lambda: spawn("cat", path),
            "A commit": lambda: writer.load("set", "-t", bench.briefly().seconds),
            "`coord stat`": lambda: spawn("coord", "stat", path),
            "`coord wait`": lambda: spawn("coord", "wait", path),
            "`coord set`": lambda: spawn("coord", "set", path, "x"),
            "`coord create -s`": lambda: spawn("coord", "create", "-s", f"{path}-", "x"),
        }
    )["p50_us"]
    yield from (Row(work, "µs", {"coordfs": time}) for work, time in times.items())


def past(bench: Bench) -> Iterator[Row]:
    """History on, as in all other tables, against history off"""
    with (
        Coordfs(bench.scratch).running() as on,
        Coordfs(bench.scratch, serve_flags="--history-size 0").running() as off,
    ):
        for work, protocol in ("the ZooKeeper port", "zookeeper"), ("the native client", "native"):
            clients = {"coordfs": Client(on, protocol), "history off": Client(off, protocol)}
            timed = ("set", *PIPELINED, "-t", bench.seconds)
            rates = bench.medians({name: partial(c.load, *timed) for name, c in clients.items()})
            yield Row(f"Pipelined sets, {work}", "/s", rates["ops_per_s"], ["history off"])
        sizes = {"coordfs": on.resident_megabytes(), "history off": off.resident_megabytes()}
        yield Row("Memory after those sets", "MB", sizes, ["history off"])


def tls(bench: Bench) -> Iterator[Row]:
    """Mutual TLS on every link, against none; the native client"""
    with Coordfs(bench.scratch, tls=True).running() as secured:
        clients = {"coordfs": Client(secured, "native"), "plain": Client(ours(bench), "native")}

        def measure(*workload: Word) -> dict[str, Figures]:
            timed = (*workload, "-t", bench.seconds)
            return bench.medians({name: partial(c.load, *timed) for name, c in clients.items()})

        for work, workload in (("Serial write", "set"), ("Serial read", "get")):
            yield Row(f"{work} with TLS, p50", "µs", measure(workload)["p50_us"], ["plain"])
        rates = measure("set", *PIPELINED)["ops_per_s"]
        yield Row("Pipelined sets with TLS", "/s", rates, ["plain"])


def keys(bench: Bench) -> Iterator[Row]:
    """One of 1,000 narrow keys, against the shared key in a cluster that has one other"""

    def issue(system: Coordfs, name: str, *grants: Word) -> Path:
        directory = system.directory / "keys"
        where = words("--authority", directory / "authority", "--out", directory / name)
        admin = words("--keys", directory / "server")
        run("coordd", "key", "issue", system.address(1, "native"), name, *where, *grants, *admin)
        return directory / name

    def load(client: Client, workload: str) -> Figures:
        unused = f"/web/{time.monotonic_ns()}-"
        return client.load(workload, *PIPELINED, "-p", unused, "-t", bench.seconds)

    with (
        Coordfs(bench.scratch, tls=True).running() as many,
        Coordfs(bench.scratch, tls=True).running() as few,
    ):
        issue(few, "host", "--rw", "/web")
        for host in range(bench.scaled(1000)):
            grants = words("--rw", "/web", "--ro", "/shared", "--rw", f"/hosts/{host}")
            many.client_keys = issue(many, f"host{host}", *grants)
        clients = {"coordfs": Client(many, "native"), "shared": Client(few, "native")}
        for workload in ("set", "get"):
            figures = bench.medians({key: partial(load, c, workload) for key, c in clients.items()})
            yield Row(f"Pipelined {workload}s", "/s", figures["ops_per_s"], ["shared"])


def sessions_of(mounts: list[Path]) -> set[str]:
    lines = (line for mount in mounts for line in (mount / "@status").read_text().splitlines())
    return {line for line in lines if line.startswith("session=")}


def measure_fleet(bench: Bench, system: System, watchers: int, mounts: list[Path]) -> Figures:
    client = usual_client(system)
    client.load("set", "-n", 1, "-p", "/fleet")
    run("sync", system.directory, *mounts)
    sessions, leader = sessions_of(mounts), system.leader_first()[0]
    files = [mount / "zk/fleet0" for mount in mounts]
    changes = bench.scaled(CHANGES)
    crowd = Program("crowd", client.hosts(), "/fleet0", watchers - len(mounts), changes, *files)
    crowd.wait_until_running()

    megabytes, cpu_seconds, start = system.resident_megabytes(), system.cpu_seconds(), time.time()
    time.sleep(3)
    cpu_percent = 100 * (system.cpu_seconds() - cpu_seconds) / (time.time() - start)
    system.kill(leader)
    figures = crowd.figures()
    return {
        "p50": figures["p50_us"] / 1e3,
        "p99": figures["p99_us"] / 1e3,
        "cpu": cpu_percent,
        "memory": megabytes,
        "lost": figures["lost"] + len(sessions - sessions_of(mounts)),
    }


def fleet(bench: Bench) -> Iterator[Row]:
    """A fleet that watches one node; ZooKeeper gets a session for each of our mounts"""
    sessions, mounts = bench.scaled(1000), bench.scaled(50)
    watchers = sessions + mounts
    with Coordfs(bench.scratch, mounts=mounts).running() as cluster:
        our = measure_fleet(bench, cluster, watchers, cluster.mounts)
    with Coordfs(bench.scratch).running() as cluster:
        unmounted = measure_fleet(bench, cluster, watchers, [])
    bare = Program("fanout", watchers, bench.scaled(CHANGES)).figures()
    with ZooKeeper(bench.scratch).running() as zookeeper:
        warm_up(bench, zookeeper, ("set", "get", "watch"))
        their = measure_fleet(bench, zookeeper, watchers, [])

    def columns(key: str, ours: Figures) -> Figures:
        return {"coordfs": ours[key], "ZooKeeper": their[key]}

    def projected(key: str, ours: Figures) -> Figures:
        return columns(key, ours) | {PROJECTED: ours[key] * 10_000 / watchers}

    work = f"One change to {sessions:,} sessions and {mounts} mounts"
    yield Row(f"{work}, p50", "ms", columns("p50", our), ["ZooKeeper"])
    yield Row(f"{work}, p99", "ms", columns("p99", our))
    times = {"bare sockets": bare["p50_us"] / 1e3} | projected("p50", unmounted)
    work = f"One change to {watchers:,} sessions, p50"
    yield Row(work, "ms", times, ["ZooKeeper", "bare sockets"])
    yield Row("CPU of all servers for its heartbeats", "% of a core", projected("cpu", our))
    memory = projected("memory", our)
    del memory["ZooKeeper"]  # It holds the nodes of its warm-up too.
    yield Row("Memory of a server", "MB", memory)
    lost = {"coordfs": our["lost"], "ZooKeeper": their["lost"]}
    yield Row("Sessions lost when the leader is killed", "", lost)
