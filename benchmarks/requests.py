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
from benchmarks.peers import LightGbm, River, peer_arguments
from tests.broker.launcher import free_port
from tests.support import eventually

BACKLOG = 2_000_000
TURNS = 10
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


LEARN_ONE = """
import json, statistics, sys, time
from bayesd import Classifier
features, taught, more = json.load(sys.stdin)
classifier = Classifier({"features": features})
classifier.learn(taught)
seconds = []
for event in more:
    began = time.perf_counter()
    classifier.learn([event])
    seconds.append(time.perf_counter() - began)
print(json.dumps(seconds))
"""


def percentiles(seconds):
    return dict(zip(("p50_us", "p99_us"), (1e6 * np.percentile(seconds, [50, 99])).tolist()))


def timed(cases, seconds=2):
    """Each case is a name, a call and its arguments. They take short turns, so that all meet the same machine."""
    found = {name: [] for name, _, _ in cases}
    for _ in range(TURNS):
        for name, call, arguments in cases:
            deadline = time.monotonic() + seconds / TURNS
            while time.monotonic() < deadline:
                argument = arguments[len(found[name]) % len(arguments)]
                began = time.perf_counter()
                call(argument)
                found[name].append(time.perf_counter() - began)
    return [(name, percentiles(own)) for name, own in found.items()]


def learn_one(workload, release):
    """In a process of its own, which may run another release."""
    job = orjson.dumps([workload.features, workload.taught, workload.stream[-2000:]])
    done = subprocess.run([sys.executable, "-c", LEARN_ONE], input=job, env=release, capture_output=True, check=True)
    return percentiles(orjson.loads(done.stdout))


def peer_case(workload, events):
    peer = (River if workload.is_text else LightGbm)(*peer_arguments(workload))
    peer.fit(list(workloads.messages(workload.taught, len(workload.taught), 1)))
    if workload.is_text:
        return "River, 1", lambda event: peer.score(peer.read(event)), events
    return "LightGBM, 1", peer.score_one, events


def poster(port):
    connection = http.client.HTTPConnection("127.0.0.1", port)

    def post(body):
        connection.request("POST", "/v1/predict", body)
        response = connection.getresponse()
        assert response.status == 200 and response.read()

    return post


def cases(bench, workload, baseline):
    single, saved, port = list(workload.values(3000, 0)), bench.trained(workload), free_port()
    arrays = [b"[%b]" % b",".join(single[start : start + 1000]) for start in range(0, 3000, 1000)]
    classifier = Classifier.load(saved)
    events = list(map(orjson.loads, single))
    yield from timed(
        [
            ("Python, 1", classifier.predict, [[event] for event in events]),
            peer_case(workload, events),
            ("Python, 1,000", classifier.predict, list(map(orjson.loads, arrays))),
        ]
    )
    yield "Python, learning 1", learn_one(workload, None)
    if baseline:
        yield "the baseline, learning 1", learn_one(workload, baseline)
    with bench.service(features=workload.features, api={"listen": f"127.0.0.1:{port}"}) as service:
        service.command("model", "import", saved, "--yes")
        daemon = service.start().ready()
        other_port = free_port()
        with subprocess.Popen([sys.executable, "-c", EMPTY_HANDLER, str(other_port)], stdout=subprocess.PIPE) as server:
            try:
                server.stdout.readline()
                empty = "HTTP, an empty handler", poster(other_port), single
                yield from timed([("HTTP, 1", poster(port), single), empty, ("HTTP, 1,000", poster(port), arrays)])
            finally:
                server.kill()
        daemon.stop()
        fill(service, workload.values(BACKLOG, 1))
        daemon = service.start().ready()
        eventually(lambda: daemon.metric("events_total"))
        yield from timed([("HTTP, 1, learning", poster(port), single), ("HTTP, 1,000, learning", poster(port), arrays)])
        assert daemon.metric("events_total") < BACKLOG, "the backlog ended too soon"


def run(bench, baseline):
    loaded = (workloads.load(name, bench.data) for name in ("text", "mixed"))
    return [
        {"workload": each.name, "case": case} | found for each in loaded for case, found in cases(bench, each, baseline)
    ]
