import time
from pathlib import Path

ROOT = Path(__file__).parents[2]


def eventually(check, seconds=60, explain=lambda: ""):
    """Waits for `check` to return something true, and returns it."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s\n{explain()}"
        time.sleep(0.05)
    return result
