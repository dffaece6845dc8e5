"""coordfs alone, at a usual size and at larger ones. Each row's figures are by size."""

import contextlib
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from compare import PIPELINED, config_file, ours
from harness import Bench, Client, Figures, Row, milliseconds, usual_client
from systems import Coordfs, Word, run


def by_size(
    bench: Bench, sizes: Iterable[int], key: str, measure: Callable[[int], Figures]
) -> Figures:
    return bench.medians({f"{size:,}": partial(measure, size) for size in sizes})[key]


def values(bench: Bench) -> Iterator[Row]:
    """By the size of a value, in bytes"""
    bench = bench.briefly()
    cluster, sizes = ours(bench, mounted=True), (10, 1000, 100_000, 1_000_000)
    root, port = cluster.mounts[0], usual_client(cluster)
    works: dict[str, Callable[[int], Figures]] = {
        "Write through the mount": lambda size: bench.files("write", root / f"v{size}", size),
        "Read through the mount": lambda size: bench.files("read", root / f"v{size}"),
        "Set through the ZooKeeper port": lambda n: port.load("set", "-s", n, "-t", bench.seconds),
        "Get through the ZooKeeper port": lambda n: port.load("get", "-s", n, "-t", bench.seconds),
    }
    for work, measure in works.items():
        yield Row(f"{work}, p50", "µs", by_size(bench, sizes, "p50_us", measure))

    def append(size: int) -> Figures:
        (root / "log").write_bytes(b"v" * size)
        return bench.files("append", root / "log", 10)

    yield Row("Append 10 bytes to it, p50", "µs", by_size(bench, sizes, "p50_us", append))


def create_many(prefix: Path, count: int) -> None:
    for left in range(count, 0, -1000):
        lines = f"create -s '{prefix}' x\n" * min(left, 1000)
        subprocess.run(["coord", "txn"], input=lines, text=True, check=True, capture_output=True)


def fill_queue(queue: Path, count: int) -> None:
    run("coord", "queue", "put", queue, "x")
    create_many(queue / "item-", count)


def recipes(bench: Bench) -> Iterator[Row]:
    """By the number of items in the queue, or of other files in the directory"""
    root = ours(bench, mounted=True).mounts[0]
    times: dict[str, Figures] = {}
    for count in bench.scaled(500), bench.scaled(5000):
        queue, services, job = (root / f"{name}{count}" for name in ("queue", "services", "job"))
        fill_queue(queue, count + 1)
        for directory in services, job:
            directory.mkdir()
            create_many(directory / "other-", count)
        works: dict[str, tuple[Word, ...]] = {
            "`coord queue put`": ("queue", "put", queue, "x"),
            "`coord queue take`": ("queue", "take", queue),
            "`coord register`": ("register", services / "web", "x", "--", "true"),
            "`coord lock`": ("lock", services / "lock", "--", "true"),
            "`coord once`, not the first": ("once", "--every", "1d", job, "--", "true"),
        }
        for work, arguments in works.items():
            samples = [milliseconds("coord", *arguments) for _ in range(21)]
            times.setdefault(work, {})[f"{count:,}"] = sorted(samples)[10]
    yield from (Row(f"{work}, p50", "ms", figures) for work, figures in times.items())


def locks(bench: Bench) -> Iterator[Row]:
    """By the number of ranges that are locked in the same file"""
    path, counts = ours(bench, mounted=True).mounts[0] / "ranges", (10, 100, 1000)
    path.write_text("x")
    times = by_size(bench, counts, "p50_us", partial(bench.briefly().files, "lock", path))
    yield Row("`fcntl` lock and unlock, p50", "µs", times)


def descriptors(bench: Bench) -> Iterator[Row]:
    """By the number of other descriptors that the writer has open"""
    path, counts = ours(bench, mounted=True).mounts[0] / "crowded", (19, 1900, 19_000)
    times = by_size(bench, counts, "p50_us", partial(bench.briefly().files, "crowded", path))
    yield Row("open, write, close, p50", "µs", times)


def readers(bench: Bench) -> Iterator[Row]:
    """By the number of readers at once on one mount"""
    path = config_file(bench, ours(bench, mounted=True).mounts[0])

    def read_together(count: int) -> Figures:
        return bench.briefly().together([["read", path]] * count)

    yield Row("open, read, close", "/s", by_size(bench, (1, 8), "ops_per_s", read_together))


@contextlib.contextmanager
def probed(
    client: Client, figures: Figures, size: str, servers: list[int] | None = None
) -> Iterator[None]:
    """Notes the longest that a bystander's write waits meanwhile."""
    probe = client.start("probe", servers=servers)
    probe.wait_until_running()
    yield
    figures[size] = probe.longest_wait_ms()


def directory(bench: Bench) -> Iterator[Row]:
    """By the number of nodes in one directory; a stall is a bystander's longest write meanwhile"""
    works = ("Create them, pipelined", "Stall, with checkpoints", "`ls -f`", "Stall during `ls -f`",
             "Refill a wiped server", "Stall during the refill", "End a session that owns as many",
             "Stall during that end")  # fmt: skip
    fill, fill_stall, listing, list_stall, refill, refill_stall, end, end_stall = rows = [
        Row(work, "ms", {}) for work in works
    ]
    for count in map(bench.scaled, (1000, 20_000, 200_000)):
        size = f"{count:,}"
        with Coordfs(bench.scratch, mounts=1).running() as cluster:
            client = Client(cluster, "native")
            with probed(client, fill_stall.figures, size):
                made = client.load("create", "-w", 256, "-n", count, "-p", "/big")
            fill.figures[size] = made["seconds"] * 1e3
            run("sync", cluster.mounts[0])
            with probed(client, list_stall.figures, size):
                listing.figures[size] = milliseconds("ls", "-f", cluster.mounts[0] / "big0")

            *others, wiped = cluster.leader_first()
            cluster.kill(wiped)
            shutil.rmtree(cluster.directory / f"s{wiped}")
            with probed(client, refill_stall.figures, size, others):
                start = time.monotonic()
                cluster.start()
                refill.figures[size] = (time.monotonic() - start) * 1e3

            owner = client.start("ephemerals", "-w", 256, "-n", count, "-t", 2 * bench.seconds)
            owner.wait_until_running()
            bench.briefly().wait_for_quiet()
            with probed(client, end_stall.figures, size):
                end.figures[size] = owner.figures()["close_ms"]
    yield from rows


def versions(bench: Bench) -> Iterator[Row]:
    """By the number of versions in the history, all but one of them of a single busy file"""
    works = ("Read the busy file in `@at`", "Read a quiet file in `@at`", "`coord log` of that one")
    busy, quiet, log = reads = [Row(f"{work}, p50", "µs", {}) for work in works]
    stall = Row("Stall during those reads", "ms", {})
    idle_stall = Row("Stall in as long a time without them", "ms", {})
    for count in map(bench.scaled, (100_000, 1_000_000)):
        size = f"{count:,}"
        with Coordfs(bench.scratch, mounts=1).running() as cluster:
            client, mount = Client(cluster, "native"), cluster.mounts[0]
            (mount / "quiet").write_text("old")
            first = int((mount / "@at/now").readlink().name)
            client.load("set", "-w", 256, "-n", count, "-p", "/busy")
            last = int((mount / "@at/now").readlink().name)
            middle = mount / "@at" / f"{(first + last) // 2}"
            (mount / "quiet").write_text("new")
            run("coord", "log", mount / "quiet")  # Waits until the history has all of it.
            bench.wait_for_quiet()
            with probed(client, stall.figures, size):
                busy.figures[size] = bench.files("read", middle / "busy0")["p50_us"]
                quiet.figures[size] = bench.files("read", middle / "quiet")["p50_us"]
                log.figures[size] = bench.files("spawn", "coord", "log", mount / "quiet")["p50_us"]
            with probed(client, idle_stall.figures, size):
                time.sleep(len(reads) * bench.seconds)
    yield from (*reads, stall, idle_stall)


def writers(bench: Bench) -> Iterator[Row]:
    """By the number of serial writers"""
    bench = bench.briefly()
    cluster, counts = ours(bench, mounted=True), (1, 8, 64)

    def through_mounts(count: int) -> Figures:
        paths: list[Path] = [cluster.mounts[n % 3] / f"writer{n}" for n in range(count)]
        return bench.together([["write", path, 100] for path in paths])

    def through_port(count: int) -> Figures:
        return usual_client(cluster).load("set", "-c", count, "-t", bench.seconds)

    yield Row("Through three mounts", "/s", by_size(bench, counts, "ops_per_s", through_mounts))
    yield Row("Through the ZooKeeper port", "/s", by_size(bench, counts, "ops_per_s", through_port))


def clusters(bench: Bench) -> Iterator[Row]:
    """By the kind of cluster; the native client"""
    kinds = {
        "1 server": Coordfs(bench.scratch, count=1),
        "3 servers": Coordfs(bench.scratch),
        "5 servers": Coordfs(bench.scratch, count=5),
        "3, syncs 2 ms longer": Coordfs(
            bench.scratch, preload=os.fspath(bench.programs / "slow_sync.so")
        ),
    }
    with contextlib.ExitStack() as stack:
        clients = {k: Client(stack.enter_context(c.running()), "native") for k, c in kinds.items()}

        def measure(*options: Word) -> dict[str, Figures]:
            workload = ("set", *options, "-t", bench.seconds)
            return bench.medians({k: partial(c.load, *workload) for k, c in clients.items()})

        yield Row("Serial write, p50", "µs", measure()["p50_us"])
        yield Row("Pipelined sets", "/s", measure(*PIPELINED)["ops_per_s"])
