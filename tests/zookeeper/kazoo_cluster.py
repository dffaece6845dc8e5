"""A pytest plugin that gives kazoo's own test suite three coordd servers."""
import os
import subprocess
import tempfile
from typing import Iterator

import pytest

os.environ.setdefault("ZOOKEEPER_VERSION", "3.8.0")  # kazoo's harness reads it on import.
from kazoo.testing import harness  # noqa: E402


class Server:
    """What the harness expects of one server."""

    def __init__(self, directory: str, number: int) -> None:
        self.directory, self.host = directory, f"s{number}"
        self.client_port = 7102 + 10 * number
        self.address = f"127.0.0.1:{self.client_port}"
        self.running = True

    def run(self) -> None:
        if not self.running:
            control(self.directory, "start", self.host)
        self.running = True

    def stop(self) -> None:
        if self.running:
            control(self.directory, "stop", self.host)
        self.running = False


class Cluster(list[Server]):
    def start(self) -> None:
        for server in self:
            server.run()

    def stop(self) -> None:
        for server in self:
            server.stop()


def control(directory: str, *words: str) -> None:
    script = os.path.join(os.path.dirname(__file__), "../../contrib/local-cluster")
    subprocess.run([script, "--dir", directory, *words], check=True, stdout=subprocess.DEVNULL)


@pytest.fixture(scope="session", autouse=True)
def coordd_cluster() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as directory:
        control(directory, "up", "--zk", "--mounts", "0")
        cluster = Cluster(Server(directory, number) for number in (1, 2, 3))
        harness.get_global_cluster = lambda: cluster
        yield
        control(directory, "down")
