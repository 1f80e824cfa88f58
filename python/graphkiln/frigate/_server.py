"""The socket. One thread owns it and others make the replies, so no client waits for another."""

import os
import queue
import signal
import socket
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NoReturn

import zmq

from graphkiln.frigate._models import log
from graphkiln.frigate._protocol import Connection, Protocol, Reply, refusal

MAX_REQUESTS = 64  # In progress at once.
# ZeroMQ does not say when a client has gone, so the connections idle for longest are forgotten.
MAX_CONNECTIONS = 4096
LOCAL = ("ipc://", "tcp://127.", "tcp://[::1]:", "tcp://lo:")


class Server:
    def __init__(self, router: zmq.Socket[bytes], protocol: Protocol) -> None:
        self._router = router
        self._protocol = protocol
        self._connections: OrderedDict[bytes, Connection] = OrderedDict()
        self._busy: set[bytes] = set()
        self._finished: queue.SimpleQueue[tuple[list[bytes], Reply | None]] = queue.SimpleQueue()
        self._doorbell = os.eventfd(0, os.EFD_SEMAPHORE | os.EFD_CLOEXEC)
        self._workers = ThreadPoolExecutor(MAX_REQUESTS)

    def serve(self) -> NoReturn:
        # Python runs a signal's handler only once poll() has returned, and a signal that comes just
        # before that call, or to another thread, does not interrupt it.
        signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup)
        poller = zmq.Poller()
        poller.register(signals, zmq.POLLIN)
        poller.register(self._router, zmq.POLLIN)
        poller.register(self._doorbell, zmq.POLLIN)
        while True:
            ready = dict(poller.poll())
            if signals in ready:
                os.read(signals, 1)
            if self._doorbell in ready:
                self._send()
            if self._router in ready:
                self._receive()

    def _receive(self) -> None:
        frames = [frame.buffer for frame in self._router.recv_multipart(copy=False)]
        # The client's identity, and whatever its socket adds up to an empty frame.
        length = next((i + 1 for i, frame in enumerate(frames[:3]) if not len(frame)), 1)
        envelope = [bytes(frame) for frame in frames[:length]]
        identity = envelope[0]
        client = self._connection(identity)
        if identity in self._busy or len(self._busy) == MAX_REQUESTS:
            self._router.send_multipart(envelope + refusal(client, "the server is busy", {}))
        else:
            self._busy.add(identity)
            self._workers.submit(self._work, envelope, client, frames[length:])

    def _connection(self, identity: bytes) -> Connection:
        client = self._connections.setdefault(identity, Connection())
        self._connections.move_to_end(identity)
        if len(self._connections) > MAX_CONNECTIONS:
            self._connections.popitem(last=False)
        return client

    def _work(self, envelope: list[bytes], client: Connection, frames: list[memoryview]) -> None:
        self._finished.put((envelope, self._protocol.answer(client, frames)))
        os.eventfd_write(self._doorbell, 1)

    def _send(self) -> None:
        os.eventfd_read(self._doorbell)
        envelope, reply = self._finished.get()
        self._busy.remove(envelope[0])
        if reply is not None:
            self._router.send_multipart(envelope + reply)


def serve(endpoint: str, protocol: Protocol) -> NoReturn:
    with zmq.Context() as context, context.socket(zmq.ROUTER) as router:
        router.linger = 0
        router.rcvhwm = 2
        # ZeroMQ hangs up on a longer frame unread. The margin lets a near miss be told why.
        router.maxmsgsize = 2 * protocol.max_upload_bytes
        router.ipv6 = "[" in endpoint
        if endpoint.startswith("ipc://") and not endpoint.startswith("ipc://@"):
            _make_way(Path(endpoint.removeprefix("ipc://")))
        router.bind(endpoint)
        if not endpoint.startswith(LOCAL):
            log.warning("there is no authentication: whoever reaches %s can run models", endpoint)
        log.info("listening on %s", router.getsockopt_string(zmq.LAST_ENDPOINT))
        Server(router, protocol).serve()


def _make_way(path: Path) -> None:
    """ZeroMQ deletes whatever lies at the path, which is right only for an abandoned socket."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        return
    if not path.is_socket():
        raise OSError(f"{path} exists, and is not a socket")
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(str(path)) == 0:
            raise OSError("another server is listening there")
