import csv
import gzip
import io
import json
import random

import numpy as np
import pytest
import yaml
from sklearn import metrics

from bayesd.config.schema import Decision
from bayesd.engine import quality
from bayesd.numeric.coded import Coded
from bayesd.reports.scorecard import Scorecard
from tests.support.generated import FEATURES, events
from tests.support.offline import bayesd

FLAT = {name: feature for name, feature in FEATURES.items() if name != "tags"}


def as_csv(rows, separator=",", cell=str, header=str):
    text = io.StringIO()
    names = ["id", *FLAT, "label"]
    table = [map(header, names), *(["" if row[name] is None else cell(row[name]) for name in names] for row in rows)]
    csv.writer(text, delimiter=separator).writerows(table)
    return text.getvalue()


def excel(value):
    return str(value).upper() if isinstance(value, bool) else str(value).replace(".", ",")


SAVED = {
    "comma": as_csv,
    "tab": lambda rows: as_csv(rows, "\t"),
    "European Excel": lambda rows: "\ufeffsep=;\r\n" + as_csv(rows, ";", excel, str.title),
    "title and empty rows": lambda rows: "Tickets, March\n\n,,,,,\n" + as_csv(rows).replace("\r\n", "\n\n") + ",,,,,\n",
    "R": lambda rows: as_csv([each | {"amount": "NA"} if each["amount"] is None else each for each in rows]),
    "gzip": lambda rows: gzip.compress(as_csv(rows).encode()),
    "JSON with blank lines": lambda rows: "\ufeff" + "\r\n\r\n".join(map(json.dumps, rows)),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(folder, form):
    rows = events(200)
    result = bayesd("evaluate", "-c", folder.config(features=FLAT), folder.write("saved", SAVED[form](rows)), "--json")
    assert json.loads(result.stdout) == folder.evaluate(rows, features=FLAT)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\na,x\nb,c,y\nd,y\n", "line 3: 3 cells, but the header has 2"),
        ("id,text,label\n1,hello\nworld,ham\n2,a,b\n", "line 2: 2 cells, but the header has 3"),
        ("a,b\n1,2\n", "no header that names any of"),
        ('text,label\n"a,x\nb,y\n', "not valid CSV"),
        ("text,Text,label\na,b,x\n", "two columns are named 'text'"),
        ("text,label\ncafé,x\n".encode("cp1252"), "line 2: this isn't UTF-8"),
        ('[\n{"text": "a"},\n{"text": }\n]', "line 3: not JSON: Expecting value"),
        (gzip.compress(b'{"text": "a"}\n' * 100, mtime=0)[:-9], "ended before"),
        ("amount,label\n5 kg,x\n", "1 lines were rejected"),
        ('{"text": "a"}', "no valid event with the label field"),
        ('{"body": "a", "label": "x"}', "has any of the features"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(folder, content, message):
    assert (
        message in bayesd("evaluate", "-c", folder.config(features=FLAT), folder.write("f", content), fails=True).stderr
    )


@pytest.mark.parametrize("content", [",text\n0,a\n1,b;c\n", "text\na\nb;c\n", "text,label\na,,\nb;c,,\n"])
def test_the_header_is_the_row_that_names_the_fields(folder, content):
    result = bayesd(
        "replay", "-c", folder.config(features=FLAT, output={"include": "text,"}), folder.write("f", content)
    )
    assert [json.loads(line)["event"]["text"] for line in result.stdout.splitlines()] == ["a", "b;c"]


def test_values_typed_two_ways_are_pointed_out(folder):
    file = folder.events([{"country": "kr", "label": "Spam"}, {"country": "KR", "label": "spam"}])
    warnings = bayesd("evaluate", "-c", folder.config(features=FLAT), file).stderr
    assert "'Spam' and 'spam' are learned as two values of the label" in warnings and "of 'country'" in warnings


def test_replay_names_the_line_of_a_reject(folder):
    assert len(folder.replay([{"text": "a"}, b"{", {"text": "b"}], features=FLAT)) == 2
    assert [line.split(": ")[:2] for line in folder.rejects] == [["events.jsonl, line 2", "not_json"]]


def test_init_infers_kinds_and_its_config_runs(folder):
    draw = random.Random(0)
    extra = lambda i: {  # noqa: E731
        "created": f"2025-01-01T00:{i // 60:02}:{i % 60:02}Z",
        "row": i,
        "same": "x",
        "session": f"{draw.getrandbits(64):x}",
        "user": {"zip": draw.choice(["01234", "90210"]), "account_id": draw.randrange(9)},
        "no: ${x} #": draw.random(),
    }
    file = folder.events([each | extra(i) for i, each in enumerate(events(300))])
    printed = bayesd("init", file).stdout
    config = yaml.safe_load(printed.replace("$${", "${"))
    nested = {"user.zip": {"kind": "category"}, "user.account_id": {"kind": "category"}}
    assert config["features"] == FEATURES | nested | {"no: ${x} #": {"kind": "number"}}
    assert config["fields"] == {"label": "label", "id": "id", "time": "created"}
    assert "# same is left out: always the same" in printed
    assert (
        json.loads(bayesd("evaluate", "-c", folder.write("c.yaml", printed), file, "--json").stdout)["accuracy"] > 0.7
    )


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        (lambda i: i % 60, "x is left out: it numbers the rows"),
        (lambda i: i * 7 % 5, "{kind: number}  # from 0 to 4; if these are codes"),
        (lambda i: "NA" if i % 3 else i / 2, "{kind: number}  # from 0 to 148.5\n"),
        (lambda i: ["yes", "no", "NA"][i % 3], "x: {kind: boolean}"),
        (lambda i: ["yes", "?"][i % 2], "x: {kind: category}"),
        (lambda i: ["none", "NA"][i % 2], "x: {kind: category}"),
        (lambda i: f"2012/01/{i % 9 + 1:02}", "time: x"),
        (lambda i: f"town{i % 295}", "hardly ever repeat"),
    ],
)
def test_init_says_why(folder, cell, said):
    rows = "".join(f"{cell(i)},{'pq'[i % 2]},{'ab'[i % 2]}\n" for i in range(300))
    assert said in bayesd("init", folder.write("f.csv", "x,y,label\n" + rows)).stdout


def test_init_lists_the_fields_when_it_finds_no_label(folder):
    assert "--label: text, team" in bayesd("init", folder.events([{"text": "a", "team": "b"}]), fails=True).stderr


def test_the_scorecard_agrees_with_scikit_learn():
    draw = np.random.default_rng(0)
    chances = draw.random(2000).round(2).clip(0.01, 0.99)
    actual = draw.random(2000) < chances**2
    card = Scorecard()
    for at in np.array_split(np.arange(2000), 7):
        labels, decided = Coded(["no", "yes"], actual[at].astype(int)), Coded(["no", "yes"], (chances[at] > 0.8) * 1)
        given = np.array([[0, 1]]), np.column_stack([1 - chances[at], chances[at]]), 0.0, labels.codes
        card.add(
            quality.Tested(["no", "yes"], *given, labels, decided, Coded.all("", len(at)), at, at, np.ones(len(at)))
        )
    figures = card.figures(Decision(costs={"yes": {"no": 9}}))
    assert figures["roc_auc"] == pytest.approx(metrics.roc_auc_score(actual, chances))
    assert figures["average_precision"] == pytest.approx(metrics.average_precision_score(actual, chances))
    assert figures["decided"]["classes"]["yes"]["recall"] == pytest.approx(metrics.recall_score(actual, chances > 0.8))
    assert figures["log_loss"] == pytest.approx(metrics.log_loss(actual, chances))
    assert figures["classes"]["yes"]["precision"] == pytest.approx(metrics.precision_score(actual, chances > 0.5))
    assert figures["calibration_error"] == pytest.approx(1 / 6, abs=0.02)
    _, f1, costs = figures["operating_points"]
    assert f1["value"] == pytest.approx(metrics.f1_score(actual, chances >= f1["threshold"]))
    assert f1["value"] == pytest.approx(max(metrics.f1_score(actual, chances >= each) for each in set(chances)))
    assert costs["value"] == pytest.approx(
        min(np.where(chances >= t, ~actual, 9 * actual).mean() for t in set(chances))
    )
    assert yaml.safe_load(f1["config"]) == {"decision": {"threshold": {"yes": f1["threshold"]}}}


def test_a_score_never_sees_its_own_label(folder):
    draw = random.Random(0)
    figures = folder.evaluate([{"text": f"{i % 1000}", "label": draw.choice("ab")} for i in range(2000)], features=FLAT)
    assert figures["accuracy"] < 0.55 and figures["lag"] <= 20


@pytest.mark.parametrize("delay", ["300", "5m"])
def test_a_label_delay_has_its_cost(folder, delay):
    sent = [each | {"time": i} for i, each in enumerate(events(1000))]
    swapped = {"ok": "fraud", "fraud": "ok"}
    sent[700:] = [each | {"label": swapped.get(each["label"], each["label"])} for each in sent[700:]]
    sections = {"features": FEATURES, "fields": {"time": "time", "time_format": "seconds"}, "model": {"half_life": 30}}
    figures = folder.evaluate(sent, "--delay", delay, **sections)
    delayed = figures["delayed"]
    assert (figures["events"], figures["accuracy"]) == (delayed["events"], delayed["accuracy"])
    assert delayed["events"] == pytest.approx(700, abs=10)  # the wait for the first label is left out
    assert 0.4 < delayed["accuracy"] < delayed["undelayed"]["accuracy"] - 0.15
    assert folder.evaluate(sent, "--delay", delay, labels={"window": "1d"}, **sections)["delayed"] == delayed


def test_a_delay_that_cannot_be_tested_says_so(folder):
    command = "evaluate", "-c", folder.config(features=FLAT, labels={"window": "1d"}), "--delay", 50
    assert "--delay is longer than the file" in bayesd(*command, folder.events(events(20)), fails=True).stderr
    assert "has late labels already" in bayesd(*command, folder.events([{"id": 1, "label": "a"}]), fails=True).stderr


@pytest.mark.parametrize("decision", [{"threshold": {"Fraud": 0.3}}, {"costs": {"ok": {"Fraud": 2}}}])
def test_a_misspelled_class_in_the_decision_is_pointed_out(folder, decision):
    result = bayesd("evaluate", "-c", folder.config(features=FLAT, decision=decision), folder.events(events(50)))
    assert "decision names 'Fraud', but the model has no such class" in result.stderr


@pytest.mark.timeout(30)
def test_a_label_before_the_first_event_waits_for_it(folder):
    sent = [{"id": "a", "label": "ok"}, {"id": "none", "label": "ok"}, {"id": "a", "text": "x"}]
    figures = folder.evaluate(sent, features=FLAT, labels={"window": "1h"})
    assert (figures["events"], figures["rejected"]) == (1, 1)
    assert not folder.replay(sent[:2], features=FLAT, labels={"window": "1h"})
    assert [line.split(": ")[1] for line in folder.rejects] == ["unmatched_label"] * 2


def test_inspect_finds_telling_words_and_features_that_repeat_or_add_nothing(folder):
    draw, saved = random.Random(0), folder.path / "model"
    features = FEATURES | {"again": {"kind": "category", "path": "country"}, "noise": {"kind": "category"}}
    folder.evaluate([each | {"noise": draw.choice("xyz")} for each in events(5000)], "--save", saved, features=features)
    command = "model", "inspect", "-c", folder.path / "config.yaml", "--file", saved
    report = json.loads(bayesd(*command, "--json").stdout)
    assert sum(report["classes"].values()) == 5000
    assert {name: each["repeats"] for name, each in report["features"].items() if each["repeats"]} == {
        "again": "country"
    }
    assert [name for name, each in report["features"].items() if each["adds_nothing"]] == ["noise"]
    assert next(iter(report["features"]["text"]["by_class"]["ok"])) in ("w0", "w1", "w2", "w3")
    assert "repeats country" in bayesd(*command).stdout


def test_users_text_stays_text_in_reports(folder):
    label, page = "<script>[bold]\x1b[2J", folder.path / "report.html"
    sent = [{"country": "<img src=x>", "label": label}, {"country": "b", "label": "b"}] * 20
    shown = bayesd("evaluate", "-c", folder.config(features=FLAT), folder.events(sent), "--html", page).stdout
    assert "<script>[bold]\\x1b" in shown
    assert "&lt;script&gt;" in page.read_text() and not {"<script", "<img"} & set(
        page.read_text().replace(">", " ").split()
    )
