import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import zmq

import graphkiln


class Client:
    """Speaks to the server as Frigate does."""

    def __init__(self, socket):
        self.socket = socket

    def send(self, header, *frames):
        header = header if isinstance(header, bytes) else json.dumps(header).encode()
        self.socket.send_multipart([header, *frames])

    def receive(self):
        header, *frames = self.socket.recv_multipart()
        return json.loads(header), *frames

    def ask(self, header, *frames):
        self.send(header, *frames)
        return self.receive()

    def offer(self, name="model.onnx"):
        (header,) = self.ask({"model_request": True, "model_name": name})
        return header

    def upload(self, model, name="model.onnx"):
        (header,) = self.ask({"model_data": True, "model_name": name}, model)
        return header

    def send_picture(self, picture, model_type="yolonas"):
        header = {"shape": picture.shape, "dtype": picture.dtype.name, "model_type": model_type}
        self.send(header, picture.tobytes())

    def detect(self, picture, model_type="yolonas"):
        self.send_picture(picture, model_type)
        header, rows = self.receive()
        assert header == {"shape": [20, 6], "dtype": "float32"}
        return np.frombuffer(rows, np.float32).reshape(20, 6)


class Site:
    """A temporary folder with a socket's path, and the servers and clients that use it."""

    def __init__(self, folder):
        self.path = Path(folder) / "sockets" / "detector"
        self.endpoint = f"ipc://{self.path}"
        self.context = zmq.Context()
        self.servers = []
        self.sockets = []

    def launch(self, *flags):
        command = [sys.executable, "-m", "graphkiln.frigate", "--endpoint", self.endpoint, *flags]
        environment = os.environ | {"PYTHONPATH": str(Path(graphkiln.__file__).parents[1])}
        self.servers.append(
            subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        )
        return self.servers[-1]

    def start(self, *flags):
        assert "listening on" in self.launch(*flags).stderr.readline()
        return self

    def stop(self):
        """Gives the log of the last server."""
        self.servers[-1].terminate()
        _, log = self.servers[-1].communicate(timeout=60)
        assert self.servers[-1].returncode == 0, log
        return log

    def refusal(self, *flags):
        _, message = self.launch(*flags).communicate(timeout=60)
        assert self.servers.pop().returncode == 1
        return message

    def client(self, kind=zmq.REQ):
        self.sockets.append(socket := self.context.socket(kind))
        socket.rcvtimeo = 60_000
        socket.connect(self.endpoint)
        return Client(socket)


def open_site():
    # Not tmp_path, which can be longer than a socket's path may be.
    with tempfile.TemporaryDirectory() as folder:
        site = Site(folder)
        yield site
        site.context.destroy(linger=0)
        for server in site.servers:
            server.kill()
            server.wait()


@pytest.fixture
def site():
    yield from open_site()


@pytest.fixture(scope="module")
def running():
    """A server that the tests of a file share."""
    for site in open_site():
        yield site.start("--max-upload-mb", "1", "--threads", "1", "--precision", "f32")
