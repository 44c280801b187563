import json
import re
import subprocess
import sys

import pytest


@pytest.mark.slow
def test_the_demo_tells_its_story_and_takes_an_event_of_ones_own(require, tmp_path):
    require("curl")
    with subprocess.Popen(
        [sys.executable, "-m", "bayesd", "demo"], stdout=subprocess.PIPE, text=True, cwd=tmp_path
    ) as demo:
        lines, own_event = [], None
        for line in demo.stdout:
            lines.append(line)
            if "confluent_kafka" in line:
                own_event = line
            elif "curl" in line:
                request = line
            elif "Late labels:" in line and own_event:
                subprocess.run(own_event, shell=True, check=True)
                own_event, answer = None, subprocess.check_output(request, shell=True)
    output = "".join(lines)
    assert demo.returncode == 0 and "generated" in output
    assert re.search(r"yours: my parcel is late +delivery", output)
    assert json.loads(answer)["label"] == "delivery"
    assert "drift signalled: error rate" in output
    accuracies = [int(each) for each in re.findall(r"Drift: accuracy +(\d+)%", output)]
    assert min(accuracies) < 80 < accuracies[-1]
