"""A replica with its API on, and a connection to it."""

import http.client
import json
import socket

from tests.broker.launcher import free_port
from tests.support.offline import as_bytes


class Caller:
    def __init__(self, service, **settings):
        self.port = free_port()
        service.sections["api"] = {"listen": f"127.0.0.1:{self.port}"} | settings
        self.daemon = service.start()
        self.daemon.says("predictions at")
        self.connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)

    def post(self, body, method="POST", path="/v1/predict", **headers):
        self.connection.request(method, path, as_bytes(body), headers)
        response = self.connection.getresponse()
        return response.status, json.loads(response.read())

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=10)
