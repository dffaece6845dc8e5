"""Work on whole trees of files, 100 to a directory."""

import contextlib
import shutil
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from compare import ours
from harness import Bench, Figures, Row, milliseconds
from systems import Coordfs, Word, run, words

READERS = ("find", "ls -lR", "coord tree", "grep -r v")


def sizes(bench: Bench) -> tuple[int, int]:
    return bench.scaled(1000), bench.scaled(10_000)


@contextlib.contextmanager
def local_tree(bench: Bench, count: int) -> Iterator[Path]:
    top = bench.scratch / "source"
    for n in range(count):
        (top / str(n // 100)).mkdir(parents=True, exist_ok=True)
        (top / str(n // 100) / str(n)).write_text("v" * 100)
    yield top
    shutil.rmtree(top)


def publish(bench: Bench) -> Iterator[Row]:
    """One commit, against a commit for each file"""
    target = ours(bench, mounted=True).mounts[0] / "published"

    def in_and_out(copy: list[Word], remove: list[Word]) -> Figures:
        return {"in": milliseconds(*copy, target), "out": milliseconds(*remove, target)}

    for count, rounds in zip(sizes(bench), (bench.rounds, 1)):
        with local_tree(bench, count) as source:
            runs = {
                "coordfs": partial(in_and_out, ["coord", "publish", source], ["coord", "rm", "-r"]),
                "file by file": partial(in_and_out, ["cp", "-r", source], ["rm", "-r"]),
            }
            times = bench.medians(runs, rounds)
        for verb, tool, way in ("publish", "cp -r", "in"), ("rm -r", "rm -r", "out"):
            work = f"`coord {verb}` of {count:,} files; `{tool}`"
            yield Row(work, "ms", times[way], ["file by file"])


def read_afresh(name: str, cluster: Coordfs) -> Figures:
    times: Figures = {}
    for reader in READERS:
        cluster.remount(cluster.mounts[0])
        program, *options = reader.split()
        command = f"{cluster.programs}/coord" if program == "coord" else program
        times[reader] = milliseconds(command, *options, cluster.mounts[0] / name)
    return times


def tools(bench: Bench) -> Iterator[Row]:
    """Reading a tree on a mount that has not seen it, against the last release"""
    with (
        Coordfs(bench.scratch, mounts=1).running() as new,
        Coordfs(bench.scratch, mounts=1, project=bench.older()).running() as old,
    ):
        older = run(old.programs / "coord", "--version").split()[-1]
        for count in sizes(bench):
            with local_tree(bench, count) as source:
                run("coord", "publish", source, new.mounts[0] / f"{count}")
                run("cp", "-r", source, old.mounts[0] / f"{count}")
            read = partial(read_afresh, f"{count}")
            times = bench.medians({"coordfs": partial(read, new), older: partial(read, old)})
            for reader in READERS:
                name = reader.removesuffix(" v")
                yield Row(f"`{name}` of {count:,} files", "ms", times[reader], [older])


def time_watch(tree: Path, writer: Path) -> Figures:
    """`coord watch` does not say when it is ready, so the writes go on until it reports one."""
    start = time.monotonic()
    with subprocess.Popen(words("coord", "watch", "-r", tree), stdout=subprocess.PIPE) as watch:
        assert watch.stdout
        loop = 'while echo x >"$1"; do sleep 0.002; done'
        with subprocess.Popen(words("bash", "-c", loop, "bash", writer / "0/0")) as writes:
            watch.stdout.readline()
            ready = time.monotonic()
            writes.kill()
        for name in "caught-up", "next":
            (writer / name).write_text("x")
            written = time.monotonic()
            next(line for line in watch.stdout if line.endswith(f"/{name}\n".encode()))
        times = {
            "`coord watch -r`, until it reports": (ready - start) * 1e3,
            "`coord watch -r`, the next change": (time.monotonic() - written) * 1e3,
        }
        watch.kill()
    return times


def history(bench: Bench) -> Iterator[Row]:
    """History and watching, by the number of files, each of which has been written twice"""
    here, there, _ = (mount / "history" for mount in ours(bench, mounted=True).mounts)
    out = bench.scratch / "exported"
    rows: dict[str, Figures] = {}
    for count in sizes(bench):
        tree, seen = here / f"{count}", there / f"{count}"
        with local_tree(bench, count) as source:
            run("coord", "publish", source, tree)
            first = (tree / "@at/now").readlink().name
            for path in source.glob("*/*"):
                path.write_text("w" * 100)
            times = {"`coord publish`, all changed": milliseconds("coord", "publish", source, tree)}
            times["`coord publish`, none changed"] = milliseconds("coord", "publish", source, tree)
        (here / "marker").touch()
        run("sync", there.parent)
        works: dict[str, tuple[Word, ...]] = {
            "`cat` of one file in `@at`": ("cat", seen / "@at" / first / "0/0"),
            "`grep -r` in `@at`": ("grep", "-r", "v", f"{seen}/@at/{first}/"),
            "`coord log` of one file": ("coord", "log", seen / "0/0"),
            "`coord log -r`": ("coord", "log", "-r", seen),
            "`coord export`": ("coord", "export", seen, out),
            "`coord revert`": ("coord", "revert", seen, "--to", first),
        }
        times |= {work: milliseconds(*command) for work, command in works.items()}
        behind = bench.files("inotify", here / "marker", there / "marker")["max_us"]
        times["An event behind those of that revert"] = behind / 1e3
        times |= time_watch(seen, tree)
        shutil.rmtree(out)
        for work, figure in times.items():
            rows.setdefault(work, {})[f"{count:,}"] = figure
    yield from (Row(work, "ms", figures) for work, figures in rows.items())
