"""A loopback connection to one of a test's own servers, which can be cut at an exact message."""

import socket
import threading
from contextlib import suppress

from sembus._local.ports import LOOPBACK


class Link:
    """`with Link(port) as link`: whoever connects to `link.url` reaches the server on `port`."""

    def __init__(self, port):
        self.is_cut = False
        self._port = port
        self._listener = socket.create_server((LOOPBACK, 0))
        self.url = f"nats://{LOOPBACK}:{self._listener.getsockname()[1]}"
        self._sockets = set()
        self._marker, self._left = None, 0

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        _shut(self._listener, *self._sockets)
        self._listener.close()

    def cut_after(self, count, subject):
        """Let `count` more messages to subjects that start so reach the server, and then nothing at all."""
        self._marker, self._left = f"PUB {subject}".encode(), count

    def mend(self):
        self._marker, self.is_cut = None, False

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError), socket.create_connection((LOOPBACK, self._port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets.add(client)
            answers = threading.Thread(target=self._answers, args=[server, client], daemon=True)
            answers.start()
            with suppress(OSError):
                self._requests(client, server)
            # Half-closed, so that the server still reads all that was let through.
            server.shutdown(socket.SHUT_WR)
            answers.join()
        self._sockets.discard(client)

    def _requests(self, client, server):
        with client.makefile("rb") as lines:
            for line in lines:
                if self._marker and self._marker in line:
                    self._left -= 1
                    self.is_cut = self._left < 0
                if self.is_cut:
                    return
                server.sendall(line)

    def _answers(self, server, client):
        with suppress(OSError):
            while data := server.recv(1 << 16):
                if not self.is_cut:
                    client.sendall(data)
        _shut(client)


def _shut(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
