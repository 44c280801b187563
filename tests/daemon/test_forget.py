"""`bayesd model forget`, and when the last copy of what it removes is gone."""

import json

import pytest
import zstandard

from bayesd import storage
from bayesd.commands.forget import Subject
from bayesd.join.records import EventBundle
from bayesd.join.store import JoinStore
from bayesd.model.delta import Update
from bayesd.modellog import chunks
from bayesd.modellog.ledger import Ledger
from bayesd.modellog.records import Commit, Forget, Range, Seek
from tests.support import eventually
from tests.support.generated import FEATURES, events, expected_statistics, names_in, statistics
from tests.support.offline import Learner
from tests.support.tenants import mixed

BY_TENANT = {"fields": {"tenant": "account"}}


def forget(service, *options, **how):
    return service.command("model", "forget", *options, **how).stderr


def labels_of(some, label=None):
    return [
        {key: each[key] for key in each if key in ("id", "account")} | {"label": label or each["label"]}
        for each in some
    ]


def test_a_forgotten_tenant_leaves_every_replica_and_its_waiting_events_teach_nothing(service):
    service = service(labels={"window": "1h"}, model={"max_tenants": 2}, **BY_TENANT)
    replicas = [service.start().ready() for _ in range(2)]
    taught, waiting = mixed({"acme": events(30), "kept": events(30, 1)}), mixed({"acme": events(10, 2)})
    service.send(taught + [each | {"label": None} for each in waiting])
    replicas[0].wait(lambda: sum(each.metric("pending_events") for each in replicas) == 70)
    assert "'acme': 30 events in 3 classes" in forget(service, "--tenant", "acme", stdin=b"n\n", fails=True)
    assert replicas[0].metric("model_tenants") == 2
    forget(service, "--tenant", "acme", "--yes")
    for each in replicas:
        each.wait(lambda each=each: each.metric("model_tenants") == 1)

    service.send(again := mixed({"acme": events(5, 3)}))
    service.send(
        labels_of(waiting) + labels_of([each for each in taught if each["account"] == "acme"], "other"), "labels"
    )
    replicas[0].wait(lambda: sum(each.metric("late_labels_total") for each in replicas) == 40)
    replicas[0].has_learned(35)
    assert service.statistics(tenant="acme") == expected_statistics(again)
    assert service.statistics(tenant="kept") == expected_statistics(events(30, 1))


def test_a_typo_is_warned_of_and_gives_up_its_place_and_corrections_take_back_only_what_is_held(service):
    service = service(labels={"window": "1h"}, model={"max_classes": 4})
    daemon, good = service.start().ready(), events(40)
    service.send(good)
    daemon.has_learned(40)
    service.send(typos := [each | {"label": "Fraud "} for each in events(6, 1)])
    daemon.says("the new class 'Fraud ' differs from 'fraud' only in case or spacing")
    daemon.wait(lambda: daemon.metric("pending_events") == 46)
    assert "'fraud' and 'Fraud '" in json.loads(service.command("model", "inspect", "--json").stdout)["warnings"][0]
    assert "no class 'FRAUD'" in forget(service, "--class", "FRAUD", "--yes", fails=True)
    assert "the class 'Fraud ', with a weight of 6" in forget(service, "--class", "Fraud ", "--yes")
    assert service.statistics() == expected_statistics(good) and daemon.wait(
        lambda: daemon.metric("model_classes") == 3
    )

    service.send(again := [each | {"id": "new " + each["id"]} for each in typos[:2]])
    daemon.has_learned(48)
    service.send(labels_of(typos, "fraud"), "labels")
    daemon.has_learned(54)
    assert service.statistics() == expected_statistics(good + again + [each | {"label": "fraud"} for each in typos])


@pytest.mark.parametrize("ngrams", [2, 3])
def test_a_forgotten_term_no_longer_tells_and_waiting_events_do_not_bring_it_back(service, ngrams):
    features = FEATURES | {"text": {"kind": "text", "ngrams": ngrams}}
    service = service(features=features, labels={"window": "1h"}, **BY_TENANT)
    daemon, plain = service.start().ready(), [each | {"label": "fraud"} for each in events(20, 1)]
    named = [each | {"text": f"w1 w2 Zqxjv w3 {each['text']}", "tags": [*each["tags"], "Zqxjv"]} for each in plain]
    service.send(
        mixed({name: events(60) + named[:10] + [each | {"label": None} for each in named[10:]] for name in "ab"})
    )
    daemon.wait(lambda: daemon.metric("pending_events") == 160)
    before = statistics(service.model(), False, "a")
    said = forget(service, "--tenant", "a", "--term", "Zqxjv", "--yes")
    assert "'zqxjv' in text of the tenant 'a', seen 10 times" in said and "'Zqxjv' in tags" in said
    daemon.wait(lambda: daemon.metric("model_version") == int(said.split()[-1].rstrip(".")))
    gone = [key[1] for key in before.keys() - statistics(service.model(), False, "a").keys()]
    assert [sum(name[0] == table for name in gone) for table in ("word pairs", "word triples")] == [
        2,
        0 if ngrams == 2 else 2 + len({each["text"].split()[0] for each in plain[:10]}),
    ]

    service.send(mixed({"a": [{"id": "ask", "text": "zqxjv"}], "b": [{"id": "ask", "text": "zqxjv"}]}))
    assert {each["tenant"]: each["label"] for each in service.predictions(22) if each["id"] == "ask"} == {
        "a": None,
        "b": "fraud",
    }
    service.send(mixed(dict.fromkeys("ab", labels_of(named[:3], "ok") + labels_of(named[10:]))), "labels")
    daemon.has_learned(166)
    relabeled = lambda some: events(60) + [each | {"label": "ok"} for each in some[:3]] + some[3:]  # noqa: E731
    assert service.statistics(tenant="a") == expected_statistics(
        relabeled([each | {"text": f"w1 w2 w3 {each['text']}"} for each in plain])
    )
    assert service.statistics(tenant="b")["text", "zqxjv", "fraud"] == 17


def test_an_address_goes_from_the_categories_that_contain_it_and_a_misspelt_name_is_no_success(in_memory):
    service = in_memory(labels={"window": "1h"}, **BY_TENANT)
    daemon, senders = service.start().ready(), ["Ann <Ann@example.com>", "ann@example.com", "joann@example.com"]
    service.send(mixed({"acme": [each | {"country": senders[i % 3]} for i, each in enumerate(events(30))]}))
    daemon.has_learned(30)
    said = forget(service, "--tenant", "Acme", "--yes", fails=True)
    assert "nothing was removed" in said and "Did you mean 'acme'?" in said
    assert "'Ann <Ann@example.com>' in country" in forget(service, "--term", "ann@example.com", "--yes")
    assert {key[1] for key in service.statistics(tenant="acme") if key[0] == "country"} == {"joann@example.com"}


def decoded(service):
    """All that the model log and the join topic hold, with every layer of compression undone."""
    assembler, found = chunks.Assembler(), []
    wholes = filter(None, (assembler.add(as_message(each)) for each in service.read("model-log")))
    left = [b"".join(each.parts) for each in wholes] + [each.value()[1:] for each in service.read("join")]
    while left:
        found.append(text := zstandard.ZstdDecompressor().decompressobj().decompress(left.pop()))
        left += [text[at:] for at in range(len(text)) if text.startswith(zstandard.FRAME_HEADER, at)]
    return b"".join(found).lower()


def as_message(record):
    return chunks.Message(record.topic(), 0, record.offset(), 0, record.key(), record.value(), ())


def test_the_last_copy_leaves_the_topics_of_a_quiet_service_in_time(service):
    service = service(labels={"window": "4s", "default": "ok"}, model={"history": "4s"}, **BY_TENANT)
    secrets = b"erased-tenant", b"erased-class", b"erasedword", b"ownword"
    daemon, odd = service.start().ready(), events(8, 1, labeled=0.5)
    own = [each | {"text": "ownword"} for each in odd]
    others = [each | {"text": "w1 erasedword"} for each in odd] + [events(1, 2)[0] | {"label": "erased-class"}]
    service.send(mixed({"erased-tenant": own, "kept": events(2000) + others}))
    daemon.wait(lambda: daemon.metric("pending_events") == 2017)
    assert all(secret in decoded(service) for secret in secrets)
    for options in (("--tenant", "erased-tenant"), ("--class", "erased-class"), ("--term", "erasedword")):
        forget(service, *options, "--yes")
    assert not any(secret in zstandard.decompress(part) for secret in secrets for part in exported_parts(service))

    def is_gone():
        service.pass_time(2)
        return not any(secret in decoded(service) for secret in secrets)

    eventually(is_gone, 40, lambda: daemon.log)
    daemon.stop()
    assert service.start().ready().metric("model_events") == 2009
    assert not any(secret in decoded(service) for secret in secrets)


def exported_parts(service):
    return storage.decode_model(service.command("model", "export").stdout, "export").model


def test_the_joins_local_file_keeps_nothing_of_a_closed_window():
    store = JoinStore(1000, False)
    bundle = EventBundle(0, 0, 0, ["erased-id"], [None], [b"erasedword " * 5000], [0], [0])
    store.add_bundles([(0, bundle)]), store.add_events([(0, bundle)]), store.commit(1)
    assert b"erasedword" in store._db._connection.serialize()
    store.close_before(1), store.commit(1)
    assert b"erased" not in store._db._connection.serialize()


def test_a_batch_that_was_under_way_brings_nothing_back():
    learner, ledger = Learner(features=FEATURES, **BY_TENANT), Ledger()
    learner.feed(mixed({"gone": events(9), "kept": events(9)}))
    ledger.apply(0, Seek("t", "id", [0], first=True))
    ledger.apply(1, Forget(Subject("gone", None, None).erasure()))
    assert ledger.apply(2, Commit([Range("t", 0, 0, 18)], *learner.model.export(), generation=0))
    assert list(ledger.model.tenants) == ["kept"] and ledger.model.events == 9


TEXT = {"features": {"text": {"kind": "text"}}, "labels": {"window": "1h"}}
USUAL = [{"id": i, "text": ["hello there friend", "buy cheap pills"][i % 2], "label": "ab"[i % 2]} for i in range(40)]


def erase(learner, tenant=None, label=None, term=None):
    """Returns a ledger that holds the learner's model."""
    ledger = Ledger()
    ledger.model = learner.model
    ledger.apply(1, Forget(Subject(tenant, label, term).erasure()))
    return ledger


def test_a_batch_that_was_under_way_leaves_no_letters_of_a_term_and_spares_other_tenants():
    learner, racing = Learner(**TEXT, **BY_TENANT), Learner(**TEXT, **BY_TENANT)
    learner.feed(mixed({"acme": USUAL, "back": USUAL}))
    racing.feed(mixed({"acme": [{"text": "dear zqxjvk hello", "label": "a"}]}))
    erase(learner, tenant="back")
    ledger = erase(learner, term="zqxjvk")
    learner.feed(mixed({"back": [each | {"id": -1 - each["id"]} for each in USUAL]}))
    ledger.apply(2, Commit([], *racing.model.export(), generation=0))
    assert learner.feed([{"account": "acme", "text": "zqxjvk"}])[0]["reason"] == "no_known_feature"
    assert learner.model.tenant("back").events == 40


def test_a_forgotten_host_goes_as_a_word_too_and_common_letters_stay():
    learner = Learner(**TEXT)
    learner.feed([*USUAL, {"text": "see https://www.janedoe.example/x", "label": "a"}])
    letters = lambda: sum(n for key, n in statistics(learner.model, False).items() if key[1][0] == "characters")  # noqa: E731
    before = letters()
    erase(learner, term="janedoe.example")
    assert not any("jane" in word for word in names_in(learner.model, "text", "words"))
    assert before - letters() <= 3 * len("janedoe_example")


def test_a_forgotten_class_stays_away_when_its_event_is_sent_again():
    learner = Learner(**TEXT)
    learner.feed([*USUAL, {"id": "x", "text": "hi"}, {"id": "x", "label": "typo"}])
    erase(learner, label="typo")
    for text in ("hi there", "hi again"):
        learner.feed([{"id": "x", "text": text}])
        assert learner.model.class_weights() == {"a": 20, "b": 20}
    learner.feed([{"id": "x", "label": "a"}])
    assert learner.model.class_weights() == {"a": 21, "b": 20}


def test_waiting_events_teach_no_spelling_of_a_forgotten_address():
    learner = Learner(features={"text": {"kind": "text"}, "sender": {"kind": "category"}}, labels={"window": "1h"})
    senders = ["Name <a@example.com>", "A@example.com", "mailto:a@example.com", "b@example.com"]
    learner.feed([*USUAL, *({"id": each, "text": "hello", "sender": each} for each in senders)])
    erase(learner, term="a@example.com")
    learner.feed([{"id": each, "label": "a"} for each in senders])
    assert set(names_in(learner.model, "sender", "values")) == {"b@example.com"}


@pytest.mark.parametrize("subject", [{"tenant": "acme"}, {"label": "typo"}])
def test_a_waiting_label_revives_nothing(subject):
    learner = Learner(**TEXT, **BY_TENANT)
    learner.feed(mixed({"acme": [*USUAL, {"text": "hi", "label": "typo"}, {"id": "early", "label": "typo"}]}))
    erase(learner, **subject)
    learner.feed(mixed({"acme": [{"id": "early", "text": "hello"}]}))
    assert "typo" not in learner.model.class_weights("acme")


@pytest.mark.parametrize(
    ("text", "term", "trace"),
    [("see https://zorblax.example.org/x", "zorblax", "zorblax"), ("Herr Mu\u0308ller", "M\u00fcller", "ller")],
)
def test_a_term_goes_in_every_form_that_was_made_of_it(text, term, trace):
    learner = Learner(features={"text": {"kind": "text"}, "name": {"kind": "category"}})
    learner.feed([*USUAL, {"text": text, "name": text, "label": "a"}])
    erase(learner, term=term)
    names = [*names_in(learner.model, "text", "words"), *names_in(learner.model, "name", "values")]
    assert "hello" in names
    assert not [name for name in names if trace in name]


def test_forgetting_an_address_keeps_the_words_that_other_events_taught():
    learner = Learner(**TEXT)
    others = [{"text": "my bill from shop dot com", "label": "a"}] * 5
    learner.feed([*USUAL, *others, {"text": "write to bill.parker@gmail.com", "label": "b"}])
    erase(learner, term="bill.parker@gmail.com")
    words = names_in(learner.model, "text", "words")
    assert {"bill", "com"} <= set(words)
    assert not [word for word in words if "parker" in word]


def test_correcting_an_event_that_held_a_forgotten_word_spares_the_phrase_of_its_neighbours():
    learner = Learner(**TEXT)
    learner.feed([*USUAL, {"id": "x", "text": "hello zqxjv there", "label": "a"}])
    erase(learner, term="zqxjv")

    def pairs():
        return {key: n for key, n in statistics(learner.model, False).items() if key[1][0] == "word pairs"}

    before = pairs()
    learner.feed([{"id": "x", "label": "b"}])
    assert pairs() == before != {}


def test_an_erasure_outlasts_a_rollback_and_an_import(service, tmp_path):
    service = service(**BY_TENANT)
    daemon = service.start().ready()
    service.send(mixed({"acme": events(30), "kept": [each | {"text": "w1 zqxjv"} for each in events(30, 1)]}))
    daemon.has_learned(60)
    version = int(daemon.metric("model_version"))
    (tmp_path / "backup").write_bytes(service.command("model", "export").stdout)
    forget(service, "--tenant", "acme", "--yes")
    forget(service, "--term", "zqxjv", "--yes")
    service.command("model", "export", tmp_path / "earlier", "--version", version)
    for name in ("earlier", "backup"):
        assert "forgotten" in service.command("model", "import", tmp_path / name, "--yes").stderr
        assert list(service.model().tenants) == ["kept"]
        assert set(names_in(service.model(), "text", "words", "kept")) == {"w1"}
    service.command("model", "import", tmp_path / "backup", "--yes", "--restore-forgotten")
    assert set(service.model().tenants) == {"acme", "kept"}


def test_a_tenant_with_only_waiting_events_is_forgotten_and_a_forgotten_class_leaves_the_metrics(in_memory):
    service = in_memory(labels={"window": "1h"}, **BY_TENANT)
    daemon = service.start().ready()
    service.send(mixed({"kept": events(30), "acme": events(5, labeled=0)}))
    daemon.wait(lambda: daemon.metric("pending_events") == 35)
    assert "nothing was removed" not in forget(service, "--tenant", "acme", "--yes")

    service = in_memory(name="plain")
    daemon = service.start().ready()
    service.send([*events(30), events(1, 1)[0] | {"label": "typo"}])
    daemon.wait(lambda: "typo" in daemon.get("/metrics")[1])
    forget(service, "--class", "typo", "--yes")
    daemon.wait(lambda: "typo" not in daemon.get("/metrics")[1])


def test_an_erasure_is_kept_through_a_snapshot_even_once_its_windows_have_closed():
    ledger = Ledger()
    ledger.apply(0, Seek("join", "id", [0], first=True))
    ledger.apply(1, Forget(Subject("gone", None, None).erasure()))
    assert Ledger.restore(ledger.freeze()()).model.erasures.of_tenant("gone", since=0)
    ledger.apply(2, Commit([Range("join", 0, 0, 60, closed=50)], Update()))
    assert Ledger.restore(ledger.freeze()()).model.erasures.of_tenant("gone", since=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "name what to forget"),
        (["--class", "a", "--term", "b"], "name what to forget"),
        (["--tenant", "a"], "needs a config with fields.tenant"),
        (["--term", "a"], "no model yet"),
    ],
)
def test_it_refuses_what_is_unclear(in_memory, options, message):
    assert message in forget(in_memory(), *options, "--yes", fails=True)
