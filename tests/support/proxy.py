"""Stands between the replicas and the brokers, to cut or slow their connections."""

import socket
import threading
import time
from contextlib import suppress

from tests.broker.launcher import free_port


class Proxies:
    def __init__(self):
        self.addresses = []
        self.delay = 0
        self._servers, self._connections = [], set()

    def before(self, _listener, target):
        server = socket.create_server(("127.0.0.1", port := free_port()))
        self._servers.append(server)
        self.addresses.append(f"127.0.0.1:{port}")
        threading.Thread(target=self._accept, args=(server, int(target.rpartition(":")[2])), daemon=True).start()
        return self.addresses[-1]

    def cut(self):
        _shut(list(self._connections))

    def close(self):
        _shut(self._servers)
        self.cut()

    def _accept(self, server, port):
        with suppress(OSError), server:
            while near := server.accept()[0]:
                try:
                    far = socket.create_connection(("127.0.0.1", port))
                except OSError:
                    near.close()
                    continue
                for source, sink in ((near, far), (far, near)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._connections.add(source)
                    threading.Thread(target=self._pump, args=(source, sink), daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 18):
                time.sleep(self.delay)
                sink.sendall(data)
        _shut([source, sink])
        self._connections.discard(source)


def _shut(sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
