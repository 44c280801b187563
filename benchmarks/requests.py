"""One event and an array of them, over HTTP and from Python. HTTP is timed at rest and while a backlog is learned."""

import http.client
import subprocess
import sys
import time

import numpy as np
import orjson

from bayesd import Classifier
from benchmarks import workloads
from benchmarks.harness import fill
from tests.broker.launcher import free_port
from tests.support import eventually

BACKLOG = 1_000_000
EMPTY_HANDLER = """
import asyncio, sys
from tornado import web
class Empty(web.RequestHandler):
    def post(self):
        self.finish(b"{}")
async def main():
    web.Application([("/v1/predict", Empty)]).listen(int(sys.argv[1]), "127.0.0.1")
    print(flush=True)
    await asyncio.Event().wait()
asyncio.run(main())
"""


def timed(call, arguments, seconds=2):
    """The median and the 99th percentile, in milliseconds."""
    found, deadline = [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        began = time.perf_counter()
        call(arguments[len(found) % len(arguments)])
        found.append(time.perf_counter() - began)
    return dict(zip(("p50_ms", "p99_ms"), (1000 * np.percentile(found, [50, 99])).tolist()))


def poster(port):
    connection = http.client.HTTPConnection("127.0.0.1", port)

    def post(body):
        connection.request("POST", "/v1/predict", body)
        response = connection.getresponse()
        assert response.status == 200 and response.read()

    return post


def cases(bench, workload):
    single, saved, port = list(workload.values(3000, 0)), bench.trained(workload), free_port()
    arrays = [b"[%b]" % b",".join(single[start : start + 1000]) for start in range(0, 3000, 1000)]
    classifier = Classifier.load(saved)
    yield "Python, 1", timed(classifier.predict, [[orjson.loads(each)] for each in single])
    yield "Python, 1,000", timed(classifier.predict, list(map(orjson.loads, arrays)))
    with subprocess.Popen([sys.executable, "-c", EMPTY_HANDLER, str(port)], stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            yield "HTTP, an empty handler", timed(poster(port), single)
        finally:
            server.kill()
    with bench.service(features=workload.features, api={"listen": f"127.0.0.1:{(port := free_port())}"}) as service:
        service.command("model", "import", saved, "--yes")
        daemon = service.start().ready()
        yield "HTTP, 1", timed(poster(port), single)
        yield "HTTP, 1,000", timed(poster(port), arrays)
        daemon.stop()
        fill(service, workload.values(BACKLOG, 1))
        daemon = service.start().ready()
        eventually(lambda: daemon.metric("events_total"))
        yield "HTTP, 1, learning", timed(poster(port), single)
        yield "HTTP, 1,000, learning", timed(poster(port), arrays)
        assert daemon.metric("events_total") < BACKLOG, "the backlog ended too soon"


def run(bench):
    loaded = (workloads.load(name, bench.data) for name in ("text", "mixed"))
    return [{"workload": each.name, "case": case} | found for each in loaded for case, found in cases(bench, each)]
