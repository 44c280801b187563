from pathlib import Path

import pytest
import yaml

CASES = yaml.safe_load(Path(__file__).with_name("cases.yaml").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(folder, case):
    taught = [event for repeats, event in case["learn"] for _ in range(repeats)] * case.get("rounds", 1)
    (prediction,) = folder.replay([*taught, case["ask"]], **case["config"])
    assert sum(prediction["probabilities"].values()) == pytest.approx(1)
    if "label" in case["expect"]:
        assert prediction["label"] == case["expect"]["label"]
    for label, (low, high) in case["expect"].get("p", {}).items():
        assert low <= prediction["probabilities"][label] <= high
