"""Runs one peer as its own process, in one transaction for each poll, on bayesd's own client settings."""

import gc
import sys
from pathlib import Path

import orjson

from bayesd.config.schema import Kafka
from bayesd.transport.base import WriterLimits
from bayesd.transport.connect import connect
from benchmarks.peers import PEERS


def main(job):
    peer = PEERS[job["peer"]](*job["arguments"])
    peer.fit(Path(job["history"]).read_bytes().splitlines())
    gc.freeze()
    gc.set_threshold(200_000)  # as the daemon does

    client = connect(Kafka(bootstrap_servers=job["address"], client=job["client"])).client(job["name"])
    writer, member = (client.writer(WriterLimits(500_000, 1_000_000), job["name"]), client.member([job["input"]]))
    while not (member.assignment and member.assignment.partitions):
        member.poll(0.1, 1)
    member.read(dict.fromkeys(member.assignment.partitions, 0))
    print("ready", flush=True)
    while True:
        if len(messages := member.poll(0.2, peer.batch)):
            replies = peer.handle(messages.values())
            writer.begin()
            writer.send(f"{job['name']}.predictions", replies, messages.keys())
            writer.flush()
            writer.commit(member.positions(), member.assignment.fence)


if __name__ == "__main__":
    main(orjson.loads(sys.argv[1]))
