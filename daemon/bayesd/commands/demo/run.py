"""`bayesd demo`: starts a broker and a replica, sends them traffic, and shows the model learning."""

import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from rich.console import Console
from rich.live import Live

from bayesd.commands.demo.traffic import EVENTS, PREDICTIONS, Traffic
from bayesd.commands.demo.view import View
from bayesd.config.load import parse_config
from bayesd.errors import Unavailable, UserError
from bayesd.transport import embedded
from bayesd.transport.base import Partition, WriterLimits
from bayesd.transport.kafka_python import KafkaPython

SECONDS = 30
TICK_SECONDS = 0.25
SECONDS_PER_LINE = 2
START_SECONDS = 60
LIMITS = WriterLimits(100_000, 1_000_000)
OWN_EVENT = '{"text": "my parcel is late"}'
CONFIG = """
name: demo
kafka: {{bootstrap_servers: "{brokers}", embedded: {embedded}}}
features:
  text: {{kind: text}}
  amount: {{kind: number}}
model: {{half_life: 1000}}
labels: {{window: 10s}}
output: {{include: [text]}}
http: {{listen: "{listen}"}}
api: {{listen: "{api}"}}
"""


def run_demo(keep_running: bool) -> None:
    console = Console(highlight=False, markup=False)
    view = View()
    traffic = Traffic(seed=1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        brokers = stack.enter_context(embedded.embedded_broker())
        listen = _free_address()
        api = _free_address()
        config = CONFIG.format(brokers=brokers, embedded=True, listen=listen, api=api)
        console.print("The traffic is generated: made-up support tickets, to be routed to four teams.")
        console.print(f"Broker {brokers} (in memory), metrics http://{listen}/metrics. Send a ticket of your own:")
        console.print(f"  {_own_event_command(brokers)}", soft_wrap=True)
        console.print(f"Or ask over HTTP:\n  curl -s -d '{OWN_EVENT}' http://{api}/v1/predict\n", soft_wrap=True)
        stack.enter_context(_daemon(config, listen))
        client = KafkaPython(parse_config(config).kafka, "demo")
        writer = stack.enter_context(closing(client.writer(LIMITS)))
        reader = stack.enter_context(closing(client.reader()))
        reader.read({Partition(PREDICTIONS, number): 0 for number in range(embedded.PARTITIONS)})
        live = stack.enter_context(Live(console=console, auto_refresh=False))
        next_line = 0.0
        for clock in _ticks(keep_running):
            traffic.send(writer, clock)
            while len(messages := reader.poll(0.01, 10_000)):
                view.see_predictions(messages)
            view.see_metrics(_fetch(listen, "/metrics"))
            live.update(view.render(traffic.phase()), refresh=console.is_terminal)
            if not console.is_terminal and clock >= next_line:
                next_line = clock + SECONDS_PER_LINE
                console.print(f"{clock:3.0f} s  {traffic.phase().split(':')[0]}: {view.summary()}", soft_wrap=True)
    console.print("\nStopped." if keep_running else "\nStopped. `bayesd demo --keep-running` goes on until Ctrl-C.")


def send_traffic(brokers: str, keep_running: bool) -> None:
    kafka = parse_config(CONFIG.format(brokers=brokers, embedded=False, listen=":0", api="localhost:0")).kafka
    traffic = Traffic(seed=time.time_ns() // 1_000_000)
    print(f"Sending generated tickets to {brokers}", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), closing(KafkaPython(kafka, "demo").writer(LIMITS)) as writer:
        for clock in _ticks(keep_running):
            traffic.send(writer, clock)


def _ticks(keep_running: bool) -> Iterator[float]:
    start = time.monotonic()
    while (clock := time.monotonic() - start) < SECONDS or keep_running:
        yield clock
        time.sleep(TICK_SECONDS - (time.monotonic() - start) % TICK_SECONDS)


@contextmanager
def _daemon(config: str, listen: str) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, (Path(folder) / "log").open("w+") as log:
        (path := Path(folder) / "demo.yaml").write_text(config)
        daemon = subprocess.Popen([sys.executable, "-m", "bayesd", "run", "-c", path], stderr=log)
        try:
            deadline = time.monotonic() + START_SECONDS
            while daemon.poll() is None and time.monotonic() < deadline:
                with suppress(Unavailable):
                    _fetch(listen, "/-/ready")
                    break
                time.sleep(0.1)
            else:
                raise UserError(f"the daemon didn't start:\n{Path(log.name).read_text()}")
            yield
        finally:
            daemon.terminate()
            daemon.wait()


def _fetch(listen: str, path: str) -> str:
    try:
        with build_opener(ProxyHandler({})).open(f"http://{listen}{path}", timeout=10) as response:
            return str(response.read().decode())
    except OSError as error:
        raise Unavailable(f"the daemon doesn't answer: {error}") from None


def _free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def _own_event_command(brokers: str) -> str:
    code = (
        f'import sys, confluent_kafka as k; p = k.Producer({{"bootstrap.servers": "{brokers}"}}); '
        f'p.produce("{EVENTS}", sys.argv[1]); p.flush(10)'
    )
    return shlex.join([sys.executable, "-c", code, OWN_EVENT])
