"""Each tenant's model is the one that it would have had alone."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesd import Classifier, UserError
from tests.support.generated import FEATURES, distinct, events, expected_statistics, names_in, statistics
from tests.support.late import shuffled_story
from tests.support.offline import Learner, bayesd
from tests.support.tenants import mixed, of_tenant

BY_TENANT = {"fields": {"tenant": "account"}}
TEXT = {"text": {"kind": "text"}}
RICH = FEATURES | {
    "again": {"kind": "number", "path": "amount"},
    "words": {"kind": "text", "path": "text", "distribution": "bernoulli"},
}
seeds = st.integers(0, 10_000)


def streams(seed, sizes, labeled=0.7):
    """The same ids in each. They differ in their classes, their number of classes, and their words."""
    draw, made = random.Random(seed), {}
    for number, size in enumerate(sizes):
        own = made[f"t{number}"] = events(size, seed + number, labeled)
        for at, each in enumerate(own):
            each |= {
                "id": at,
                "text": f"{each['text']} only{number}",
                "time": 1.7e9 + draw.uniform(0, 9000 * (number + 1)),
            }
            if "label" in each:
                each["label"] = f"{each['label']}{number % 3}" + f"-{at % 4}" * (number == 1)
    return made


@settings(max_examples=12)
@given(
    seeds,
    st.sampled_from([3, 40, 1000]),
    st.sampled_from([{}, {"method": "textbook"}, {"half_life": 20}, {"half_life": "1h"}]),
)
def test_a_tenants_statistics_and_predictions_are_those_it_would_have_alone(seed, batch, model):
    sent, sections = (
        mixed(streams(seed, [70, 50, 9, 3, 30, 1]), seed),
        {"features": RICH, "model": model, "output": {"explain": 2, "top": 99}},
    )
    together = Learner(fields={"tenant": "account", "time": "time", "time_format": "seconds"}, **sections)
    said = together.feed(sent, batch)
    assert [(each["tenant"], each["id"]) for each in said] == [
        (e["account"], str(e["id"])) for e in sent if "label" not in e
    ]
    restored = together.exported()
    for tenant in {each["account"] for each in sent}:
        alone = Learner(fields={"time": "time", "time_format": "seconds"}, **sections)
        batches = (of_tenant(sent[start : start + batch], tenant) for start in range(0, len(sent), batch))
        expected = [each for some in batches if some for each in alone.feed(some)]
        for held in (together.model, restored):
            assert statistics(held, False, tenant) == pytest.approx(statistics(alone.model, False), rel=1e-8, abs=1e-9)
        for ours, theirs in zip(of_tenant(said, tenant, "tenant"), expected, strict=True):
            assert ours["probabilities"] == pytest.approx(theirs["probabilities"], abs=1e-3)
            assert ours.get("reason") == theirs.get("reason")
            assert all(
                each.get("term", "")[4:] in ("", tenant[1:])
                for each in ours.get("explanation", {}).get("reasons", ())
                if each.get("term", "").startswith("only")
            )


def test_tenants_whose_features_matter_differently_are_each_as_accurate_as_alone():
    def stream(telling, seed):
        made, draw = events(1500, seed), random.Random(seed)
        return [each | {name: draw.choice(made)[name] for name in FEATURES if name not in telling} for each in made]

    own = {"words": stream({"text"}, 0), "amounts": stream({"amount", "country"}, 1), "noise": stream(set(), 2)}
    own["sorted"] = sorted((whole := stream(set(FEATURES), 3))[:1000], key=lambda each: each["label"]) + whole[1000:]
    together = Learner(features=FEATURES, **BY_TENANT)
    together.feed(mixed({name: some[:1000] for name, some in own.items()}), 400)
    for name, some in own.items():
        alone = Learner(features=FEATURES)
        alone.feed(some[:1000], 100)
        assert together.log_loss(mixed({name: some[1000:]})) < alone.log_loss(some[1000:]) + 0.01


@settings(max_examples=10)
@given(seeds, st.sampled_from([None, "ok"]), st.sampled_from([7, 300]))
def test_late_labels_corrections_and_defaults_stay_within_their_tenant(seed, default, batch):
    stories = {name: shuffled_story(40, seed + at) for at, name in enumerate(["a", "1:a", "b"])}
    short = lambda some: [each | {"id": each["id"].partition("-")[2]} for each in some]  # noqa: E731
    learner = Learner(features=FEATURES, labels={"window": "1h", "default": default}, **BY_TENANT)
    learner.feed(mixed({name: short(lines) for name, (lines, _) in stories.items()}, seed), batch)
    assert not learner.finish() and not learner.rejects
    for name, (_, final) in stories.items():
        labeled = [each | {"label": each.get("label") or default} for each in final]
        assert statistics(learner.model, tenant=name) == expected_statistics(labeled)


def test_an_unknown_tenant_abstains_and_an_event_with_none_is_refused():
    learner = Learner(features=FEATURES, labels={"window": "1h"}, **BY_TENANT)
    learner.feed(mixed({"known": events(30)}))
    odd = [
        {"text": "w1"},
        {"text": "w1", "account": ""},
        {"text": "w1", "account": "x" * 201},
        {"id": 1, "label": "ok"},
    ]
    stranger, _ = learner.feed([{"text": "w1", "account": "new"}, {"text": "w1", "account": "known"}, *odd])
    assert (stranger["label"], stranger["probabilities"], stranger["tenant"]) == (None, {}, "new")
    assert [each.reason for each in learner.rejects] == ["missing_field", "missing_field", "too_large", "missing_field"]
    assert list(learner.model.tenants) == ["known"]


@pytest.mark.parametrize(
    "decision", [{"threshold": {"fraud0": 0.1}}, {"costs": {"fraud0": {"ok0": 20}}, "min_probability": 0.2}]
)
def test_a_decision_applies_to_the_tenants_that_have_its_classes(decision):
    own = streams(0, [300, 300, 300, 300], labeled=1)
    together = Learner(features=FEATURES, decision=decision, model={"method": "textbook"}, **BY_TENANT)
    together.feed(mixed(own))
    said = together.feed(mixed({name: events(60, 9, labeled=0) for name in own}))
    for name, some in own.items():
        alone = Learner(features=FEATURES, decision=decision, model={"method": "textbook"})
        alone.feed(some)
        assert [each["label"] for each in of_tenant(said, name, "tenant")] == [
            each["label"] for each in alone.feed(events(60, 9, labeled=0))
        ]


def noise(count, draw):
    return [
        {"text": " ".join(f"{draw.getrandbits(40):x}" for _ in range(9)), "label": draw.choice("ab")}
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    "caps",
    [{"features": {"text": {"kind": "text", "max_terms": 3000}}}, {"features": TEXT, "model": {"max_memory": "1MB"}}],
)
def test_a_noisy_tenant_evicts_only_itself_and_replicas_agree(caps):
    draw, learner = random.Random(0), Learner(**caps, **BY_TENANT)
    learner.feed(mixed({"quiet": events(50), "noisy": noise(300, draw)}))
    before, restored = statistics(learner.model, False, "quiet"), Learner(learner.exported(), **caps, **BY_TENANT)
    more = mixed({"noisy": noise(3000, draw)})
    learner.feed(more, 200), restored.feed(more, 200)
    assert statistics(learner.model, False, "quiet") == before and learner.model.evictions.total()
    assert learner.model.size.evictable < 1e6 and max(distinct(learner.model, "noisy").values()) < 15_000
    assert names_in(learner.model, "text", "words", "noisy") == names_in(restored.model, "text", "words", "noisy")


def test_classes_are_capped_for_each_tenant_and_tenants_over_all():
    learner = Learner(features=TEXT, model={"max_classes": 2, "max_tenants": 2}, **BY_TENANT)
    learner.feed(
        [{"text": "a", "account": account, "label": label} for account, label in ["xa", "xb", "xc", "yc", "yd", "za"]]
    )
    assert [(each.message.offset, each.reason) for each in learner.rejects] == [
        (2, "too_many_classes"),
        (5, "too_many_tenants"),
    ]
    assert {name: list(learner.model.class_weights(name)) for name in learner.model.tenants} == {
        "x": ["a", "b"],
        "y": ["c", "d"],
    }


def test_tenants_that_memory_has_no_room_for_are_refused():
    learner = Learner(features=FEATURES, model={"max_memory": "1MB"}, **BY_TENANT)
    learner.feed(mixed({f"t{number}": events(6, number) for number in range(3)}))
    learner.feed(mixed({f"u{number}": events(6, number) for number in range(600)}), 600)
    assert {each.reason for each in learner.rejects} == {"too_many_tenants"} and learner.model.size.total < 1.2e6


def test_a_model_is_used_with_tenants_or_without_as_it_was_learned(folder):
    for learned, opened in (({}, BY_TENANT), (BY_TENANT, {})):
        made = Classifier({"features": FEATURES} | learned)
        made.learn(mixed({"a": events(10)}))
        made.save(folder.path / "model")
        with pytest.raises(UserError, match=r"fields\.tenant: the model was learned with"):
            Classifier.load(folder.path / "model", {"features": FEATURES} | opened)


@pytest.mark.parametrize("where", ["$key", "$header.desk"])
def test_away_from_kafka_a_field_stands_in_for_the_key_or_the_header(where):
    made = Classifier({"features": TEXT, "fields": {"tenant": where}})
    made.learn([{where: desk, "text": word, "label": desk + word} for desk in "ab" for word in ("one", "two")])
    assert [each["label"] for each in made.predict([{where: "b", "text": "one"}, {where: "a", "text": "two"}])] == [
        "bone",
        "atwo",
    ]


def test_evaluate_and_inspect(folder):
    own, saved, page = streams(0, [600, 400, 300], labeled=1), folder.path / "model", folder.path / "page"
    figures = folder.evaluate(
        mixed(own), "--by", "account", "--save", saved, "--html", page, features=FEATURES, **BY_TENANT
    )
    alone = {name: folder.evaluate(some, features=FEATURES) for name, some in own.items()}
    for group in figures["by"]["groups"]:
        assert group["accuracy"] == pytest.approx(alone[group["value"]]["accuracy"], abs=0.03)
    assert figures["majority_accuracy"] == pytest.approx(
        sum(each["majority_accuracy"] * each["events"] for each in alone.values()) / 1300
    )
    assert figures["classes"]["ok2"]["roc_auc"] == pytest.approx(alone["t2"]["classes"]["ok2"]["roc_auc"], abs=0.02)
    assert "The largest of 3 tenants" in page.read_text()

    listing = json.loads(bayesd("model", "inspect", "--file", saved, "--json").stdout)
    assert {name: each["events"] for name, each in listing["tenants"].items()} == {"t0": 600, "t1": 400, "t2": 300}
    one = bayesd("model", "inspect", "--file", saved, "--tenant", "t2", "--json").stdout
    assert json.loads(one)["events"] == 300 and "ok2" in one
    assert not any(other in one for other in ("only0", "only1", "ok0", "ok1", "t0", "t1"))
    assert "no tenant 't9'" in bayesd("model", "inspect", "--file", saved, "--tenant", "t9", fails=True).stderr
