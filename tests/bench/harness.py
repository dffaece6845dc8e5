"""Running the measuring programs, and the rows that their figures become."""

import contextlib
import dataclasses
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from systems import PROJECT, Coordfs, System, Word, run, words

Figures = dict[str, float]


@dataclass
class Row:
    work: str
    unit: str  # More is better if it ends in "/s".
    figures: Figures  # By column. A comparison has "coordfs".
    against: list[str] = field(default_factory=list)  # The columns that "coordfs" has a ratio to.
    counts: Figures = field(default_factory=dict)  # More columns, which have no unit.

    def ratio(self, column: str) -> float:
        ours, theirs = self.figures["coordfs"], self.figures[column]
        return ours / theirs if self.unit.endswith("/s") else theirs / ours


class Program:
    """A measuring program, which starts at once."""

    def __init__(self, *command: Word) -> None:
        self.process = subprocess.Popen(words(*command), stdout=subprocess.PIPE, text=True)

    def wait_until_running(self) -> None:
        assert self.process.stdout
        self.process.stdout.readline()

    def longest_wait_ms(self) -> float:
        """Ends a probe."""
        self.process.send_signal(signal.SIGINT)
        return self.figures()["max_us"] / 1e3

    def figures(self) -> Figures:
        output = self.process.communicate()[0]
        if self.process.returncode != 0:
            raise subprocess.CalledProcessError(self.process.returncode, self.process.args)
        return {key: float(value) for key, value in (word.split("=") for word in output.split())}


@dataclass
class Client:
    """A system, through one of its protocols."""

    system: System
    protocol: str

    def hosts(self, servers: list[int] | None = None) -> str:
        chosen = servers or self.system.leader_first()
        return ",".join(self.system.address(server, self.protocol) for server in chosen)

    def start(self, *workload: Word, servers: list[int] | None = None) -> Program:
        keys = self.system.client_keys if isinstance(self.system, Coordfs) else None
        tls = words("-k", keys) if keys else []
        return Program("load", self.protocol, self.hosts(servers), *workload, *tls)

    def load(self, *workload: Word, servers: list[int] | None = None) -> Figures:
        """A peer that drops a connection gets a second chance. For us that would be a bug."""
        try:
            return self.start(*workload, servers=servers).figures()
        except subprocess.CalledProcessError:
            if isinstance(self.system, Coordfs):
                raise
        print(f"({self.system.name} failed a run, which is repeated)", file=sys.stderr)
        return self.start(*workload).figures()


def usual_client(system: System) -> Client:
    return Client(system, system.protocol)


def milliseconds(*command: Word) -> float:
    start = time.monotonic()
    subprocess.run(words(*command), check=True, stdout=subprocess.DEVNULL)
    return (time.monotonic() - start) * 1e3


def busy_ticks() -> int:
    user, nice, system = Path("/proc/stat").read_text().split()[1:4]
    return int(user) + int(nice) + int(system)


@dataclass
class Bench:
    scratch: Path
    programs: Path
    seconds: float
    rounds: int
    scale: float
    older_project: Path | None
    shared: dict[str, System] = field(default_factory=dict)
    cleanup: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def drop_shared(self) -> None:
        self.cleanup.close()
        self.shared.clear()

    def briefly(self) -> "Bench":
        """For work whose time varies little."""
        return dataclasses.replace(self, seconds=self.seconds / 2)

    def older(self) -> Path:
        if self.older_project:
            return self.older_project.resolve()
        built = run("make", "--silent", "--no-print-directory", "-C", PROJECT, "last-release")
        return PROJECT / built.strip()

    def scaled(self, count: int) -> int:
        return max(round(count * self.scale), 1)

    def wait_for_quiet(self) -> None:
        """One run's checkpoints and garbage collections must not be charged to the next."""
        give_up = time.monotonic() + 2 * self.seconds
        while time.monotonic() < give_up:
            before = busy_ticks()
            time.sleep(0.05)
            if busy_ticks() - before <= 1:
                return

    def medians(
        self, runs: Mapping[str, Callable[[], Figures]], rounds: int = 0
    ) -> dict[str, Figures]:
        """Takes the runs in turn, round after round, so that a slow spell hits them all.
        The result is by figure, and then by run."""
        samples: dict[str, dict[str, list[float]]] = {}
        for _ in range(rounds or self.rounds):
            for column, measure in runs.items():
                self.wait_for_quiet()
                for key, value in measure().items():
                    samples.setdefault(key, {}).setdefault(column, []).append(value)
        return {
            key: {column: statistics.median(values) for column, values in columns.items()}
            for key, columns in samples.items()
        }

    def files(self, *workload: Word) -> Figures:
        return Program("files", self.seconds, *workload).figures()

    def together(self, commands: list[list[Word]]) -> Figures:
        """The total rate of several workloads of `files` at once."""
        programs = [Program("files", self.seconds, *command) for command in commands]
        results = [program.figures() for program in programs]
        return {"ops_per_s": sum(r["ops"] for r in results) / max(r["seconds"] for r in results)}


Group = Callable[[Bench], Iterator[Row]]
