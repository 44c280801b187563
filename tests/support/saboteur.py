"""bayesd, with a way to kill or freeze it at a chosen step of its commit.

Write "SIGNAL STEP" to the file that $SABOTAGE names, then send SIGUSR1.
"""

import faulthandler
import os
import signal
import threading
from pathlib import Path

STEPS = [f"{when}-{call}" for call in ("send", "flush", "commit") for when in ("before", "after")] + ["before-end"]
armed = {}


def arm(*_):
    name, step = Path(os.environ["SABOTAGE"]).read_text().split()
    armed[step] = signal.Signals[name]


def reach(step):
    if step in armed:
        os.kill(os.getpid(), armed.pop(step))


def watched(method, name):
    def call(*arguments, **options):
        main = threading.current_thread() is threading.main_thread() or name == "end"
        reach(main and f"before-{name}")
        result = method(*arguments, **options)
        reach(main and f"after-{name}")
        return result

    return call


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import confluent_kafka
    import kafka

    from bayesd.__main__ import main
    from bayesd.transport import kafka_python, librdkafka

    for writer in (kafka_python.Writer, librdkafka.Writer):
        for name in ("send", "flush", "commit"):
            setattr(writer, name, watched(getattr(writer, name), name))
    # "end" is between the group's offsets and the end of the transaction.
    kafka.KafkaProducer.commit_transaction = watched(kafka.KafkaProducer.commit_transaction, "end")
    ending = watched(confluent_kafka.Producer.commit_transaction, "end")
    confluent_kafka.Producer = type("Producer", (confluent_kafka.Producer,), {"commit_transaction": ending})
    signal.signal(signal.SIGUSR1, arm)
    faulthandler.register(signal.SIGUSR2)  # shows where a replica is stuck
    main()
