"""`evaluate` reports what would be published, and isn't fooled."""

import json
import random

import pytest
import yaml

from tests.support import fraud
from tests.support.generated import FEATURES, events
from tests.support.offline import bayesd

RARE = fraud.payments(10, 600, 0.02, seed=1)


def without_label(event):
    return {key: value for key, value in event.items() if key != "label"}


def test_the_holdout_is_what_a_frozen_model_publishes(folder):
    sections = {"features": fraud.FEATURES, "decision": {"threshold": {"fraud": 0.05}, "min_probability": 0.06}}
    figures = folder.evaluate(RARE, "--holdout", "25%", "--save", folder.path / "model", **sections)
    said = bayesd("replay", "--model", folder.path / "model", folder.events(map(without_label, RARE[4500:]))).stdout
    pairs = [(json.loads(line)["label"], each["label"]) for line, each in zip(said.splitlines(), RARE[4500:])]
    answered, frauds = [pair for pair in pairs if pair[0]], [given for given, actual in pairs if actual == "fraud"]
    assert figures["events"] == 1500 and figures["decided"]["coverage"] == len(answered) / 1500 < 1
    assert figures["decided"]["accuracy"] == sum(given == actual for given, actual in answered) / len(answered)
    assert figures["decided"]["classes"]["fraud"]["recall"] == frauds.count("fraud") / len(frauds)
    assert figures["decided"]["classes"]["fraud"]["recall"] > 2 * figures["classes"]["fraud"]["recall"]


def test_a_review_threshold_catches_what_its_row_says(folder):
    figures = folder.evaluate(RARE, features=fraud.FEATURES)
    assert [(row["share"], row["reviewed"]) for row in figures["review"]] == [(0.001, 6), (0.01, 60), (0.05, 300)]
    row = figures["review"][2]
    again = folder.evaluate(RARE, features=fraud.FEATURES, **yaml.safe_load(row["config"]))
    assert again["decided"]["confusion"]["fraud"]["fraud"] == row["caught"] > 30
    command = (
        "evaluate",
        "-c",
        folder.path / "config.yaml",
        folder.path / "events.jsonl",
        "--html",
        folder.path / "page",
    )
    for report in (bayesd(*command).stdout.lower(), (folder.path / "page").read_text().lower()):
        assert report.index("average precision") < report.index("accuracy") and f"{row['caught']} of " in report


def test_the_coverage_table_is_what_min_probability_gives(folder):
    (point,) = [
        p for p in folder.evaluate(events(900), features=FEATURES)["coverage_curve"] if p["min_probability"] == 0.8
    ]
    decided = folder.evaluate(events(900), features=FEATURES, decision={"min_probability": 0.8})["decided"]
    assert [decided[key] for key in ("coverage", "accuracy")] == pytest.approx(
        [point["coverage"], point["accuracy"]], abs=0.01
    )


@pytest.mark.parametrize("holdout", [(), ("--holdout", "0.5")])
def test_figures_by_a_field_with_late_labels(folder, holdout):
    draw, lines = random.Random(0), []
    for each in events(1200):
        shop, label = draw.choice([("sound", each["label"]), ("noisy", draw.choice(["ok", "fraud", "review"]))])
        lines += [without_label(each) | {"shop": shop}, {"id": each["id"], "label": label}]
    figures = folder.evaluate(lines, "--by", "shop", *holdout, features=FEATURES, labels={"window": "1h"})
    groups = {each["value"]: each for each in figures["by"]["groups"]}
    assert groups["sound"]["events"] + groups["noisy"]["events"] == figures["events"] == (600 if holdout else 1200)
    assert groups["sound"]["accuracy"] > groups["noisy"]["accuracy"] + 0.25


def test_with_a_delay_the_suggested_thresholds_promise_only_what_late_labels_allow(folder):
    """Fraud moves to a new shop every two days, so labels that take five tell nothing."""
    history = fraud.payments(20, 200, 0.05, seed=1)
    for number, each in enumerate(history):
        each["shop"] = f"s{number // 400}-{each['label'] == 'fraud'}"
    sections = {"features": {"shop": {"kind": "category"}}, "fields": {"time": "time"}}
    prompt, late = (folder.evaluate(history, *options, **sections) for options in ([], ["--delay", "5d"]))
    assert late["average_precision"] == late["delayed"]["average_precision"] < 0.2
    assert max(each["recall"] for each in prompt["review"]) > 0.5
    assert all(each["precision"] < 0.2 for each in late["operating_points"])
    assert all(each["recall"] < 0.3 for each in late["review"])


def test_a_delay_with_a_default_label_sends_only_the_others(folder):
    sections = {"features": fraud.FEATURES, "fields": {"time": "time"}, "labels": {"window": "30d", "default": "ok"}}
    delayed = folder.evaluate(fraud.payments(20, 200, 0.25, seed=1), "--delay", "3d", **sections)["delayed"]
    assert delayed["events"] == pytest.approx(3400, rel=0.03)
    assert delayed["log_loss"] == pytest.approx(delayed["undelayed"]["log_loss"], rel=0.15)


@pytest.mark.parametrize(("share", "parts"), [(0.5, 1), (0.03, 1), (0.5, 3)])
def test_noise_sorted_by_label_scores_as_noise(folder, share, parts):
    draw = random.Random(0)
    noise = [each | {"label": "ab"[draw.random() < share]} for each in events(1500)]
    ordered = [each for part in range(parts) for each in sorted(noise[part::parts], key=lambda each: each["label"])]
    figures = folder.evaluate(ordered, features=FEATURES)
    assert 0.38 < figures["roc_auc"] < 0.6 and "sorted by label" in figures["warnings"][0]
    (warning,) = folder.evaluate(noise, features=FEATURES)["warnings"]
    assert "no better than" in warning


LEAKS = {
    "a flag": lambda is_fraud, draw: ["no", "yes"][is_fraud],
    "an amount": lambda is_fraud, draw: round(draw.uniform(1, 99), 2) * is_fraud,
    "being there at all": lambda is_fraud, draw: draw.choice(["stolen", "cloned"]) if is_fraud else None,
    "a score": lambda is_fraud, draw: draw.random() + is_fraud,
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_column_that_gives_the_label_away(folder, leak):
    draw = random.Random(0)
    file = folder.events(each | {"after": LEAKS[leak](each["label"] == "fraud", draw)} for each in RARE[:2000])
    printed = bayesd("init", file)
    figures = json.loads(bayesd("evaluate", "-c", folder.write("c.yaml", printed.stdout), file, "--json").stdout)
    assert [each.split(" alone gives")[0] for each in figures["warnings"]] == ["'after'"]
    assert printed.stderr.count("alone gives the label away") == 1


def test_a_field_that_no_event_has(folder, service):
    sections = {"features": FEATURES, "fields": {"time": "CREATED"}}
    assert folder.evaluate(events(200), **sections)["warnings"] == ["no event has 'CREATED', which fields.time names"]
    service = service(**sections)
    daemon = service.start().ready()
    service.send(events(200))
    daemon.says("no event has had 'CREATED'. Check")


def test_live_quality_is_of_the_published_label(service):
    service = service(decision={"threshold": {"review": 0}})
    daemon = service.start().ready()
    service.send(sent := events(300))
    daemon.wait(lambda: daemon.metric("scored_total") == 300)
    assert daemon.metric("scored_as_total", **{"class": "review"}) > 280
    assert daemon.metric("scored_as_total") + daemon.metric("scored_abstained_total") == 300
    assert daemon.metric("recent_accuracy_ratio") == pytest.approx(
        [e["label"] for e in sent].count("review") / 300, abs=0.04
    )


def test_an_explanation_says_which_class_it_is_for(folder):
    sections = {"features": fraud.FEATURES, "decision": {"threshold": {"fraud": 0.001}}, "output": {"explain": 9}}
    (said,) = folder.replay([*RARE, {"country": "KR", "amount": 90}], **sections)
    why = said["explanation"]
    assert (said["label"], why["for"], why["against"]) == ("fraud", "fraud", "ok") and why["margin"] < 0
    assert {each["feature"] for each in why["reasons"] if each["log_odds"] > 0} >= {"country"}


@pytest.mark.parametrize("key", [lambda each: -each["time"], lambda each: each["label"], lambda each: each["amount"]])
def test_a_file_is_tested_in_the_order_of_its_times(folder, key):
    sections, history = {"features": fraud.FEATURES, "fields": {"time": "time"}}, fraud.payments(10, 50, 0.25, seed=1)
    ordered, figures = (
        folder.evaluate(each, "--delay", "2d", **sections) for each in (history, sorted(history, key=key))
    )
    assert figures["delayed"] == ordered["delayed"] and not ordered["warnings"]
    assert ["put in that order" in each for each in figures["warnings"]] == [True]
