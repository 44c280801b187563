import pytest

from bayesd.config import extras
from bayesd.config.load import load_config, parse_config
from tests.support import ROOT
from tests.support.offline import bayesd

BASE = "name: a\nfeatures: {x: {kind: number}}\n"


@pytest.mark.parametrize("path", sorted((ROOT / "config").rglob("*.yaml")), ids=lambda path: path.name)
def test_the_examples_are_valid(path):
    assert "is valid" in bayesd("check", "-c", path).stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected YAML with the keys name and features"),
        ("name: a", "features: required"),
        (BASE + "modle: {}", "modle: unknown key. Did you mean model?"),
        (BASE + "tenant: account", "Did you mean fields.tenant?"),
        (BASE + "Kafka: {}", "Did you mean kafka?"),
        (BASE + "kafka: {tls: {ca: x}}", "kafka.tls.ca: unknown key. Expected one of: ca_file"),
        (BASE + "kafka: {guarantee: exactly-once}", "Did you mean exactly_once?"),
        (BASE + "kafka: localhost", "kafka: expected a section with keys among: bootstrap_servers"),
        (BASE + "kafka: {bootstrap_servers: localhost}", "expected host:port"),
        (BASE + "kafka: {start: yesterday}", "kafka.start: expected earliest, latest, or a time"),
        (BASE + "kafka: {sasl: {mechanism: PLAIN, username: u}}", "either password or password_file"),
        (BASE + "model: {half_life: 1 week}", "model.half_life: expected a duration"),
        (BASE + "model: {smoothing: -1}", "model.smoothing: expected greater than or equal to 0"),
        (BASE + "topics: {labels: l}", "labels.window is required"),
        (BASE + "topics: {events: t, predictions: t}", "t has two roles"),
        (BASE + "name: b", "line 3: name is given twice. Keep one"),
        (BASE + "decision: {threshold: 0.3}", "decision.threshold: expected a form such as threshold: {fraud: 0.3}"),
        (BASE + "decision: {costs: {fraud: 9}}", "decision.costs.fraud: expected a form such as costs: {fraud: {ok"),
        ("name: a\nfeatures: [x, y]", "features: expected a form such as"),
        (BASE + "http:\n  listen: ${UNSET_VARIABLE}", "http.listen: UNSET_VARIABLE isn't set"),
        (BASE + "kafka: {sasl: {password: hunter2: x}}", "line 3"),
        (BASE + "x: " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        (BASE + "x: &x [*x]", "nested too deeply"),
        (BASE + "? [a]\n: 1", "line 3"),
        (BASE + "x: !!int a", "line 3"),
        ("name: a\nfeatures: {x: {kind: txt}}", "features.x: kind can't be 'txt'. Did you mean text?"),
        ("name: a\nfeatures: {x: text}", "features.x: expected a kind"),
        ("name: a\nfeatures: {x: {kind: text, ngram: 2}}", "features.x.ngram: unknown key. Did you mean ngrams?"),
        ("name: a\nfeatures: {label: {kind: text}}", "reads the label"),
        ("name: a b\nfeatures: {x: {kind: text}}", "name: expected up to 200 letters"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_config_gets_the_key_and_a_hint(folder, text, message):
    output = bayesd("check", "-c", folder.write("bad.yaml", text), fails=True).stderr
    assert message in output and "hunter2" not in output


def test_variables_stay_text(monkeypatch):
    monkeypatch.setenv("SECRET", "a: b\n#${c}")
    login = "{mechanism: PLAIN, username: '$${kept}', password: '${SECRET}'}"
    config = parse_config(BASE + f"kafka:\n  sasl: {login}\noutput:\n  top: ${{UNSET_VARIABLE:3}}")
    assert (config.kafka.sasl.secret(), config.kafka.sasl.username, config.output.top) == ("a: b\n#${c}", "${kept}", 3)
    assert "a: b" not in repr(config)


def test_classes_that_look_like_other_things_stay_as_written():
    config = parse_config(BASE + "labels: {window: 1d, default: no}\ndecision: {threshold: {007: 0.5}}\nmodel:")
    assert (config.labels.default, config.decision.threshold) == ("no", {"007": 0.5})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it(folder, encoding):
    assert load_config(folder.write("c.yaml", BASE.replace("\n", "\r\n").encode(encoding))) == parse_config(BASE)


def test_a_missing_extra_is_named_before_anything_connects(folder, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    config = folder.write("registry.yaml", BASE + "schema_registry: {url: 'http://127.0.0.1:1'}")
    assert "schema_registry needs the `registry` extra" in bayesd("check", "-c", config).stderr
    assert "pip install '.[registry]'" in bayesd("check", "-c", config, "--connect", fails=True).stderr
