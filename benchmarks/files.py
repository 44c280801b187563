"""The commands that read a file, whole process included, at two sizes."""

import subprocess
import sys
import time

from benchmarks import workloads
from tests.support.offline import Folder

SIZES = 20_000, 200_000


def run(bench):
    folder, rows = Folder(bench.folder), []
    for name in ("mixed", "text", "text77"):
        workload = workloads.load(name, bench.data)
        saved = bench.trained(workload)
        cases = {
            "replay": (["replay", "--model", saved], 0, {}),
            "replay, explain: 3": (["replay", "--model", saved], 0, {"output": {"explain": 3}}),
            "evaluate": (["evaluate"], 1, {}),
        }
        for case, (command, share, sections) in cases.items():
            row = {"workload": name, "command": case}
            for size in SIZES:
                arguments = (
                    *command,
                    "-c",
                    folder.config(features=workload.features, **sections),
                    folder.events(workload.values(size, share)),
                )
                start = time.monotonic()
                subprocess.run([sys.executable, "-m", "bayesd", *arguments], stdout=subprocess.DEVNULL, check=True)
                row[f"seconds for {size:,}"] = time.monotonic() - start
            rows.append(row)
    return rows
