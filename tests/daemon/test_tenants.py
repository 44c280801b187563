"""Tenants on replicas, over HTTP, and through export and rollback."""

import pytest

from tests.support.caller import Caller
from tests.support.generated import events, expected_statistics, statistics
from tests.support.service import error_headers
from tests.support.tenants import mixed


def test_replicas_share_every_tenants_model_and_roll_it_back(service, client):
    service = service(kafka={"client": client}, fields={"tenant": "account"}, labels={"window": "1h"})
    first, second = service.start().ready(), service.start().ready()
    own = {f"desk{number}": [each | {"id": at} for at, each in enumerate(events(20, number))] for number in range(60)}
    service.send(mixed({name: [each | {"label": None} for each in some] for name, some in own.items()}))
    service.send(
        mixed({name: [{"id": each["id"], "label": each["label"]} for each in some] for name, some in own.items()}),
        "labels",
    )
    first.has_learned(1200), second.has_learned(1200)
    good, version = service.model(), int(first.metric("model_version"))
    assert len({(each["tenant"], each["id"]) for each in service.predictions(1200)}) == 1200
    assert first.metric("model_tenants") == 60 and "desk59" not in first.get("/metrics")[1]

    service.send(mixed({"desk1": [{"id": 0, "label": "junk"}]}), "labels")
    first.has_learned(1201)
    assert service.statistics(tenant="desk1") == expected_statistics(
        [own["desk1"][0] | {"label": "junk"}, *own["desk1"][1:]]
    )
    backup = service.command("model", "export", "--version", version).stdout
    assert "of 60 tenants" in service.command("model", "import", "--yes", stdin=backup).stderr
    for model in (good, service.model()):
        assert all(statistics(model, tenant=name) == expected_statistics(some) for name, some in own.items())


@pytest.mark.parametrize("where", ["$key", "$header.desk"])
def test_a_tenant_in_the_key_or_a_header_cannot_be_overruled_by_the_value(service, where):
    service = service(fields={"tenant": where}, labels={"window": "1h"})
    caller, own = (
        Caller(service),
        {"a": events(30), "b": [each | {"label": each["label"].upper()} for each in events(30)]},
    )
    caller.daemon.ready()
    for name, some in own.items():
        sender = {"key": name, "headers": {"desk": name.encode()}}
        service.send([each | {"label": None, where: "c"} for each in some], **sender)
        service.send([{"id": each["id"], "label": each["label"], "tenant": "c"} for each in some], "labels", **sender)
    service.send([{"text": "w1", where: "a"}])
    caller.daemon.has_learned(60)
    assert all(service.statistics(tenant=name) == expected_statistics(some) for name, some in own.items())
    assert error_headers(*service.await_messages("dead-letters", 1))["exception.class.name"] == "missing_field"
    status, said = caller.post({"text": "w1", "$key": "b", "$header.desk": "a"}, desk="b")
    assert status == 200 and said["probabilities"].keys() == {"OK", "FRAUD", "REVIEW"}
    assert caller.post({"text": "w1"})[0] == 422


def test_events_that_waited_from_before_there_were_tenants_teach_nothing(in_memory):
    service = in_memory(labels={"window": "20s", "default": "ok"})
    daemon = service.start().ready()
    service.send(events(5, labeled=0))
    daemon.wait(lambda: daemon.metric("pending_events") == 5)
    daemon.stop()
    service.sections["fields"] = {"tenant": "account"}
    daemon = service.start().ready()
    service.send(mixed({"acme": events(9)}))
    service.pass_time(30)
    daemon.wait(lambda: daemon.metric("join_events_total", result="defaulted") >= 5)
    assert list(service.model().tenants) == ["acme"]
