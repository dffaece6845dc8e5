"""A ZooKeeper client that hides nothing: it sends any request, and returns replies as they came."""
import os
import socket
import ssl
import struct
from dataclasses import dataclass
from typing import Any, Callable, NamedTuple, Optional, Sequence

Acl = Sequence[tuple[int, str, str]]
OPEN: Acl = [(31, "world", "anyone")]
EPHEMERAL, SEQUENTIAL, CONTAINER, TTL = 1, 2, 4, 5
CREATED, DELETED, WRITTEN, CHILDREN_CHANGED = 1, 2, 3, 4
MARSHALLING_ERROR, UNIMPLEMENTED, BAD_ARGUMENTS, NO_NODE, NO_AUTH = -5, -6, -8, -101, -102
BAD_VERSION, AUTH_FAILED, NOT_READ_ONLY = -103, -115, -119
NODE_EXISTS, NO_WATCHER, RECONFIG_DISABLED = -110, -121, -123
PATIENCE_S = int(os.environ.get("PATIENCE_SECONDS", 20))


class Stat(NamedTuple):
    czxid: int
    mzxid: int
    ctime: int
    mtime: int
    version: int
    cversion: int
    aversion: int
    owner: int
    size: int
    children: int
    pzxid: int


class Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def unpack(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(">" + layout, self.data, self.at)
        self.at += struct.calcsize(">" + layout)
        return values

    def number(self) -> int:
        return int(self.unpack("i")[0])

    def blob(self) -> Optional[bytes]:
        size = self.number()
        return None if size < 0 else self.unpack(f"{size}s")[0]

    def text(self) -> str:
        return (self.blob() or b"").decode()

    def stat(self) -> Stat:
        return Stat(*self.unpack("qqqqiiiqiiq"))

    def many(self, one: Callable[[], Any]) -> list[Any]:
        return [one() for _ in range(self.number())]

    def names(self) -> list[str]:
        return sorted(self.many(self.text))

    def multi(self) -> list[tuple[int, Any]]:
        parts = []
        while not (head := self.unpack("i?i"))[1]:
            parts.append((head[0], self.body(head[0])))
        return parts

    def body(self, opcode: int) -> Any:
        return BODIES[opcode](self) if opcode in BODIES else None


BODIES: dict[int, Callable[[Reader], Any]] = {
    **dict.fromkeys((-1, 104, 106), Reader.number),
    **dict.fromkeys((1, 9), Reader.text),
    **dict.fromkeys((3, 5, 7), Reader.stat),
    **dict.fromkeys((8, 103), Reader.names),
    **dict.fromkeys((14, 22), Reader.multi),
    **dict.fromkeys((15, 19, 21), lambda r: (r.text(), r.stat())),
    4: lambda r: (r.blob(), r.stat()),
    6: lambda r: (sorted(r.many(lambda: (r.number(), r.text(), r.text()))), r.stat()),
    12: lambda r: (r.names(), r.stat()),
    107: lambda r: sorted(r.many(lambda: (r.text(), r.text()))),
}


def encode(*values: Any) -> bytes:
    """Encodes each value by its type. An int has 32 bits, and a tuple is its fields."""
    out = bytearray()
    for value in values:
        if isinstance(value, bool):
            out += bytes([value])
        elif isinstance(value, int):
            out += struct.pack(">i", value)
        elif isinstance(value, (str, bytes)):
            data = value.encode() if isinstance(value, str) else value
            out += encode(len(data)) + data
        elif isinstance(value, list):
            out += encode(len(value), *value)
        else:
            out += encode(-1) if value is None else encode(*value)
    return bytes(out)


def long(value: int) -> tuple[int, ...]:
    return struct.unpack(">ii", struct.pack(">q", value))


class Request(NamedTuple):
    opcode: int
    fields: tuple[Any, ...] = ()


def create(path: str, data: Optional[bytes] = b"", acl: Acl = OPEN, mode: int = 0,
           opcode: int = 1, ttl_ms: Optional[int] = None) -> Request:
    fields = (path, data, list(acl), mode)
    return Request(opcode, fields) if ttl_ms is None else Request(21, (*fields, long(ttl_ms)))


def delete(path: str, version: int = -1) -> Request:
    return Request(2, (path, version))


def exists(path: str, watch: bool = False) -> Request:
    return Request(3, (path, watch))


def get(path: str, watch: bool = False) -> Request:
    return Request(4, (path, watch))


def put(path: str, data: Optional[bytes], version: int = -1) -> Request:
    return Request(5, (path, data, version))


def get_acl(path: str) -> Request:
    return Request(6, (path,))


def set_acl(path: str, acl: Acl, version: int = -1) -> Request:
    return Request(7, (path, list(acl), version))


def count_below(path: str) -> Request:
    return Request(104, (path,))


def children(path: str, watch: bool = False, opcode: int = 8) -> Request:
    return Request(opcode, (path, watch))


def sync() -> Request:
    return Request(9, ("/",))


def multi(parts: Sequence[Request], opcode: int = 14) -> Request:
    return Request(opcode, (*((p.opcode, False, -1, p.fields) for p in parts), (-1, True, -1)))


def add_watch(path: str, recursive: bool) -> Request:
    return Request(106, (path, int(recursive)))


def check_watches(path: str, kind: int) -> Request:
    return Request(17, (path, kind))


def remove_watches(path: str, kind: int) -> Request:
    return Request(18, (path, kind))


def auth(credentials: str, scheme: str = "digest") -> Request:
    return Request(100, (0, scheme, credentials))


PING, CLOSE = Request(11), Request(-11)


@dataclass
class Reply:
    error: int
    value: Any
    zxid: int


def dial(address: str, tls: Optional[ssl.SSLContext] = None) -> socket.socket:
    host, port = address.rsplit(":", 1)
    link = socket.create_connection((host, int(port)), PATIENCE_S)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return tls.wrap_socket(link) if tls else link


class Client:
    """A connection that has asked for a session. Its timeout_ms is 0 if that had expired."""

    def __init__(self, address: str, timeout_ms: int = 30000, session: int = 0,
                 password: bytes = bytes(16), read_only: bool = False,
                 tls: Optional[ssl.SSLContext] = None) -> None:
        self.link = dial(address, tls)
        self.input = self.link.makefile("rb")
        self.events: list[tuple[int, str]] = []
        self.xid = 0
        greeting = encode(0, long(0), timeout_ms, long(session), password, read_only)
        self.link.sendall(encode(greeting))
        answer = self.frame()
        _, self.timeout_ms, self.session = answer.unpack("iiq")
        self.password = answer.blob() or b""
        self.read_only = answer.unpack("?")[0]

    def frame(self) -> Reader:
        head = self.input.read(4)
        if len(head) < 4:
            raise ConnectionResetError("the server closed the connection")
        return Reader(self.input.read(Reader(head).number()))

    def send(self, request: Request) -> tuple[int, int]:
        self.xid += 1
        xid = {11: -2, 100: -4}.get(request.opcode, self.xid)
        self.link.sendall(encode(encode(xid, request.opcode, request.fields)))
        return xid, request.opcode

    def receive(self, xid: int, opcode: int) -> Reply:
        while (head := (frame := self.frame()).unpack("iqi"))[0] == -1:
            self.events.append((frame.unpack("ii")[0], frame.text()))
        assert head[0] == xid, f"reply {head[0]} came in place of {xid}"
        reply = Reply(head[2], frame.body(opcode) if head[2] == 0 else None, head[1])
        assert frame.at == len(frame.data), f"bytes are left over in {reply}"
        return reply

    def pipeline(self, requests: Sequence[Request]) -> list[Reply]:
        return [self.receive(*sent) for sent in [self.send(request) for request in requests]]

    def ask(self, request: Request) -> Reply:
        return self.pipeline([request])[0]

    def do(self, request: Request) -> Any:
        reply = self.ask(request)
        assert reply.error == 0, f"{str(request)[:200]} gave {reply.error}"
        return reply.value

    def take_events(self, barrier: Request = sync()) -> list[tuple[int, str]]:
        """Returns the events of all that was committed before the call."""
        self.do(barrier)
        events, self.events = self.events, []
        return events

    def hang_up(self) -> None:
        self.input.close()
        self.link.close()
