"""Measures coordfs, alone and beside ZooKeeper and etcd. `make bench` runs it in namespaces of its
own. Each group's latest rows are kept in the build directory, so runs of single groups add up."""

import argparse
import dataclasses
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import time
import traceback
from pathlib import Path

import bulk
import compare
import distant
import report
import wide
from harness import Bench, Group, Row
from systems import PROJECT, run

HEADLINE: list[Group] = [
    compare.throughput, compare.latency, compare.shell, compare.failover, compare.footprint,
]  # fmt: skip
EXTRA: list[Group] = [
    distant.distant, compare.verbs, compare.past, compare.tls, compare.keys, compare.fleet,
    bulk.publish, bulk.tools,
]  # fmt: skip
WIDE: list[Group] = [
    bulk.history, wide.values, wide.recipes, wide.locks, wide.descriptors, wide.readers,
    wide.writers, wide.directory, wide.versions, wide.clusters,
]  # fmt: skip
ALL = HEADLINE + EXTRA + WIDE
CHOICES: dict[str, list[Group]] = {"headline": HEADLINE, "extra": EXTRA, "wide": WIDE}
CHOICES |= {"all": ALL, "none": []}
CHOICES |= {group.__name__: [group] for group in ALL}
PAGE = PROJECT / "docs/performance.md"


def parse_arguments() -> argparse.Namespace:
    listing = "".join(f"  {group.__name__:13}{group.__doc__}\n" for group in ALL)
    parser = argparse.ArgumentParser(
        prog="make bench BENCH_FLAGS=",
        epilog=f"groups:\n{listing}The first five are `headline`, the default; the next eight are "
        "`extra`, and the rest `wide`.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="see below; or all, or none")
    parser.add_argument("--seconds", type=float, default=1, help="of each timed run (1)")
    parser.add_argument("--rounds", type=int, default=3, help="of which the median counts (3)")
    parser.add_argument(
        "--scale", type=float, default=1, help="of the numbers of nodes and clients"
    )
    parser.add_argument(
        "--older", type=Path, metavar="DIR", help="a built checkout, for `tools` (the last release)"
    )
    parser.add_argument("--publish", action="store_true", help=f"rewrite docs/{PAGE.name}")
    parser.add_argument("--build", type=Path, default=PROJECT / "build", help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.groups) - set(CHOICES):
        parser.error(f"no such group: {', '.join(unknown)}")
    return arguments


def describe_machine(scratch: Path) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    file_system = run("findmnt", "--noheadings", "--output", "FSTYPE", "--target", scratch).strip()
    versions = run("dpkg-query", "-Wf", "${source:Upstream-Version} ", "zookeeper", "etcd-server")
    etcd, zookeeper = versions.split()
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else os.uname().machine}, "
        f"Linux {os.uname().release.partition('-')[0]}, {file_system}; "
        f"ZooKeeper {zookeeper} and etcd {etcd}."
    )


def publish(results: Path, machine: str) -> None:
    kept = {
        group: [Row(**row) for row in json.loads(path.read_text())]
        for group in ALL
        if (path := results / f"{group.__name__}.json").exists()
    }
    tables = "\n".join(report.table(str(group.__doc__), rows) for group, rows in kept.items())
    start, end = "<!-- make bench writes from here -->\n", "<!-- to here -->\n"
    before, _, rest = PAGE.read_text().partition(start)
    figures = f"{machine}\n\n![coordfs against ZooKeeper and etcd](performance.svg)\n\n{tables}"
    PAGE.write_text(f"{before}{start}\n{figures}\n{end}{rest.partition(end)[2]}")
    charted = [row for group in HEADLINE for row in kept.get(group, [])]
    PAGE.with_suffix(".svg").write_text(report.chart(charted))


def run_group(group: Group, bench: Bench, results: Path) -> bool:
    """A group that fails loses its earlier rows, and costs the others nothing."""
    start, kept = time.monotonic(), results / f"{group.__name__}.json"
    kept.unlink(missing_ok=True)
    try:
        rows = list(group(bench))
    except (OSError, subprocess.CalledProcessError):
        traceback.print_exc()
        bench.drop_shared()
        return False
    print(report.table(str(group.__doc__), rows), flush=True)
    print(f"({group.__name__} took {time.monotonic() - start:.0f} s)\n", file=sys.stderr)
    kept.write_text(json.dumps([dataclasses.asdict(row) for row in rows]))
    return True


def main() -> None:
    arguments = parse_arguments()
    build = arguments.build.resolve()
    results, scratch, programs = build / "bench", build / "bench/scratch", build / "tests/bench"
    chosen = {group for name in arguments.groups or ["headline"] for group in CHOICES[name]}
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    os.environ["PATH"] = f"{programs}:{build / 'bin'}:{os.environ['PATH']}"
    os.environ |= {"COORD_BIN": str(build / "bin"), "LC_ALL": "C.UTF-8"}
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    run("ip", "link", "set", "lo", "up")

    bench = Bench(
        scratch, programs, arguments.seconds, arguments.rounds, arguments.scale, arguments.older
    )
    with bench.cleanup:
        failed = [g.__name__ for g in ALL if g in chosen and not run_group(g, bench, results)]
    if arguments.publish:
        publish(results, describe_machine(scratch))
    if failed:
        sys.exit(f"bench: {', '.join(failed)} failed; logs may be left in {scratch}")


if __name__ == "__main__":
    main()
