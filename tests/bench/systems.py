"""The systems under test, each as three servers on loopback with its default durability."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

PROJECT = Path(__file__).resolve().parents[2]
PATIENCE_SECONDS = 120
PORT_BLOCKS = itertools.count(10000, 100)

Word = str | int | float | Path


def words(*command: Word) -> list[str]:
    return [str(word) for word in command]


def run(*command: Word, env: dict[str, str] | None = None) -> str:
    return subprocess.run(
        words(*command), check=True, stdout=subprocess.PIPE, text=True, env=env
    ).stdout


def wait_until(condition: Callable[[], object], what: str) -> None:
    give_up = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > give_up:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.05)


class System(ABC):
    """A cluster with a directory and ports of its own. Servers are numbered from 1."""

    name: str
    protocol: str

    def __init__(self, scratch: Path, count: int = 3) -> None:
        self.port = next(PORT_BLOCKS)
        self.ports = f"{self.port}-{self.port + 99}"
        self.directory = scratch / f"{self.name}-{self.port}"
        self.directory.mkdir(parents=True)
        self.servers = range(1, count + 1)

    @abstractmethod
    def start(self) -> None:
        """Starts the servers that are down. It need not wait for them."""

    @abstractmethod
    def kill(self, *servers: int) -> None:
        """Returns once they are gone."""

    @abstractmethod
    def pid(self, server: int) -> int:
        ...

    @abstractmethod
    def role(self, server: int) -> str | None:
        """ "leader", "follower", or None unless it serves."""

    def address(self, server: int, protocol: str) -> str:
        return f"127.0.0.1:{self.port + 10 * server}"

    def stop(self) -> None:
        self.kill(*self.servers)

    def leader_first(self) -> list[int]:
        """Waits until all of the servers serve."""
        roles: dict[int, str | None] = {}

        def is_whole() -> bool:
            roles.update({server: self.role(server) for server in self.servers})
            return all(roles.values()) and list(roles.values()).count("leader") == 1

        wait_until(is_whole, self.name)
        return sorted(self.servers, key=lambda server: roles[server] != "leader")

    def cpu_seconds(self) -> float:
        stats = [Path(f"/proc/{self.pid(n)}/stat").read_text().split() for n in self.servers]
        return sum(int(stat[13]) + int(stat[14]) for stat in stats) / os.sysconf("SC_CLK_TCK")

    def resident_megabytes(self) -> float:
        """Of the largest server."""
        pages = [Path(f"/proc/{self.pid(n)}/statm").read_text().split()[1] for n in self.servers]
        return max(map(int, pages)) * os.sysconf("SC_PAGE_SIZE") / 1e6

    @contextlib.contextmanager
    def scrapped(self) -> Iterator[Self]:
        """Stops it and removes its data at the end, unless that is an error."""
        try:
            yield self
        finally:
            self.stop()
        shutil.rmtree(self.directory)

    @contextlib.contextmanager
    def running(self) -> Iterator[Self]:
        with self.scrapped():
            self.start()
            self.leader_first()
            yield self


class Peer(System):
    """A system whose servers are our own children."""

    def __init__(self, scratch: Path, preload: str = "") -> None:
        super().__init__(scratch)
        self.environment = os.environ | {"LD_PRELOAD": preload}
        self.processes: dict[int, subprocess.Popen[bytes]] = {}

    @abstractmethod
    def command(self, server: int, home: Path) -> list[str]:
        ...

    def start(self) -> None:
        for server in set(self.servers) - set(self.processes):
            home = self.directory / str(server)
            home.mkdir(mode=0o700, exist_ok=True)
            with (self.directory / f"{server}.log").open("ab") as log:
                command = self.command(server, home)
                self.processes[server] = subprocess.Popen(
                    command, stdout=log, stderr=log, env=self.environment
                )

    def kill(self, *servers: int) -> None:
        doomed = [self.processes.pop(server) for server in servers if server in self.processes]
        for process in doomed:
            process.send_signal(signal.SIGKILL)
        for process in doomed:
            process.wait()

    def pid(self, server: int) -> int:
        return self.processes[server].pid

    def ask(self, server: int, request: bytes) -> str:
        with contextlib.suppress(OSError):
            with socket.create_connection(("127.0.0.1", self.port + 10 * server), 1) as link:
                link.sendall(request)
                return link.makefile().read()
        return ""


class ZooKeeper(Peer):
    name = "ZooKeeper"
    protocol = "zookeeper"
    JARS = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar"

    def command(self, server: int, home: Path) -> list[str]:
        settings: dict[str, Word] = {
            "tickTime": 2000,
            "initLimit": 10,
            "syncLimit": 5,
            "dataDir": home,
            "clientPort": self.port + 10 * server,
            "clientPortAddress": "127.0.0.1",
            "maxClientCnxns": 0,
            "clientPortListenBacklog": 4096,
            "admin.enableServer": "false",
            "4lw.commands.whitelist": "srvr",
        }
        for peer in self.servers:
            port = self.port + 10 * peer
            settings[f"server.{peer}"] = f"127.0.0.1:{port + 1}:{port + 2}"
        (home / "myid").write_text(f"{server}\n")
        (home / "zoo.cfg").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        return words(
            *("java", "-Xmx1000m", "-cp", self.JARS, "-Dzookeeper.jmx.log4j.disable=true"),
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            *("org.apache.zookeeper.server.quorum.QuorumPeerMain", home / "zoo.cfg"),
        )

    def role(self, server: int) -> str | None:
        reply = self.ask(server, b"srvr")
        return next((role for role in ("leader", "follower") if f"Mode: {role}" in reply), None)


class Etcd(Peer):
    name = "etcd"
    protocol = "etcd"

    def command(self, server: int, home: Path) -> list[str]:
        peers = {n: f"http://127.0.0.1:{self.port + 10 * n + 1}" for n in self.servers}
        clients = f"http://{self.address(server, self.protocol)}"
        return words(
            *("etcd", "--name", server, "--data-dir", home),
            *("--listen-client-urls", clients, "--advertise-client-urls", clients),
            *("--listen-peer-urls", peers[server], "--initial-advertise-peer-urls", peers[server]),
            *("--initial-cluster", ",".join(f"{n}={url}" for n, url in peers.items())),
        )

    def role(self, server: int) -> str | None:
        request = b"POST /v3/maintenance/status HTTP/1.0\r\nContent-Length: 2\r\n\r\n{}"
        body = self.ask(server, request).partition("\n\n")[2]
        status = json.loads(body) if body.startswith("{") else {}
        if "leader" not in status:
            return None
        return "leader" if status["leader"] == status["header"]["member_id"] else "follower"


class Coordfs(System):
    name = "coordfs"
    protocol = "zookeeper"

    def __init__(
        self,
        scratch: Path,
        count: int = 3,
        mounts: int = 0,
        tls: bool = False,
        preload: str = "",
        serve_flags: str = "",
        project: Path | None = None,  # Another built copy of this one.
    ) -> None:
        super().__init__(scratch, count)
        self.script = (project or PROJECT) / "contrib/local-cluster"
        self.programs = project / "build/bin" if project else Path(os.environ["COORD_BIN"])
        self.mounts = [self.directory / f"m{n + 1}" for n in range(mounts)]
        self.client_keys = self.directory / "keys/client" if tls else None
        self.options = words("--servers", count, "--mounts", mounts, "--port", self.port)
        self.options.append("--keys" if tls else "--zk")
        self.options += ["--serve-flags", serve_flags]
        self.environment = os.environ | {"HOST_ENV": preload and f"LD_PRELOAD={preload}"}
        self.environment["COORD_BIN"] = f"{self.programs}"

    def control(self, *arguments: Word) -> str:
        return run(self.script, "--dir", self.directory, *arguments, env=self.environment)

    def start(self) -> None:
        self.control("up", *self.options)

    def stop(self) -> None:
        self.control("down")

    def kill(self, *servers: int) -> None:
        self.control("kill", *(f"s{server}" for server in servers))

    def remount(self, mount: Path) -> None:
        self.control("stop", mount.name)
        self.control("start", mount.name)

    def spread_mounts(self) -> None:
        """The first gets the leader, and the next ones a follower each."""
        for mount, server in zip(self.mounts, self.leader_first()):
            self.move_mount(mount, server)

    def move_mount(self, mount: Path, server: int) -> None:
        """A mount picks its server at random, so this starts it again until it has that one."""

        def has_moved() -> bool:
            self.remount(mount)
            return f"server={self.address(server, 'native')}\n" in (mount / "@status").read_text()

        wait_until(has_moved, f"{mount.name} to pick server {server}")

    def pid(self, server: int) -> int:
        return int(self.control("pid", f"s{server}"))

    def address(self, server: int, protocol: str) -> str:
        return f"127.0.0.1:{self.port + 10 * server + (2 if protocol == 'zookeeper' else 0)}"

    def role(self, server: int) -> str | None:
        keys = words("--keys", self.client_keys) if self.client_keys else ["--insecure"]
        command = words(self.programs / "coordd", "status", self.address(server, "native"), *keys)
        lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
        own = next((line for line in lines if line.startswith(f"id={server} ")), "")
        return next((role for role in ("leader", "follower") if f"role={role}" in own), None)
