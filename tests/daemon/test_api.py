"""Predictions over HTTP."""

import json
import signal
from contextlib import ExitStack, suppress

import jsonschema
import pytest

from bayesd.engine.requests import Answerer
from bayesd.service import api, connections
from tests.support import eventually
from tests.support.caller import Caller
from tests.support.generated import events
from tests.support.offline import bayesd


@pytest.fixture
def caller(in_memory):
    service = in_memory(output={"explain": 2})
    caller = Caller(service)
    caller.daemon.ready()
    service.send(events(300))
    caller.daemon.has_learned(300)
    return caller


def test_answers_fit_the_description_on_one_connection_and_teach_nothing(caller):
    status, one = caller.post(events(1, seed=1)[0])
    first_socket, schemas = caller.connection.sock, caller.post(None, "GET", "/v1/openapi.json")[1]
    assert status == 200 and one["model_version"] == caller.daemon.metric("model_version")
    _, (good, bad, nan) = caller.post([events(1, seed=1)[0], {"amount": "secret"}, {"amount": float("nan")}])
    assert good == one and nan["reason"] == "no_known_feature"
    assert bad["error"]["reason"] == "wrong_type" and "secret" not in bad["error"]["cause"]
    for answer, name in ((one, "Prediction"), (nan, "Prediction"), (bad, "Error")):
        jsonschema.validate(answer, schemas | {"$ref": f"#/components/schemas/{name}"})
    assert caller.post([]) == (200, []) and caller.connection.sock is first_socket
    assert caller.daemon.metric("model_events") == 300
    assert [caller.daemon.metric(name) for name in ("api_predictions_total", "api_request_duration_seconds_count")] == [
        3,
        4,
    ]


def test_bad_requests_get_their_cause(caller):
    for body, status, reason in [
        (b"{", 400, "not_json"),
        (b"", 400, "not_json"),
        (b"[{]", 400, "not_json"),
        (b"7", 422, "not_object"),
        ({"amount": 1e99}, 422, "out_of_range"),
        (b'{"a":' + b"[" * 9999 + b"]" * 9999 + b"}", 422, "too_deep"),
        (b"[" * 999_999, 422, "too_deep"),
        ({"text": "x" * 1_000_001}, 413, "too_large"),
        ([{}] * 10_001, 413, "too_large"),
    ]:
        given, answer = caller.post(body)
        assert (given, answer["error"]["reason"]) == (status, reason)
    assert caller.post(None, "GET")[0] == 405
    with caller.socket() as connection:
        connection.sendall(b"POST /v1/predict HTTP/1.1\r\nHost: a\r\nContent-Length: 4000001\r\n\r\n")
        assert b" 413 " in connection.recv(99)
    assert "Traceback" not in caller.daemon.log


def test_slow_clients_are_cut_off(in_memory, monkeypatch):
    monkeypatch.setattr(api, "IDLE_SECONDS", 1)
    monkeypatch.setattr(api, "BODY_SECONDS", 1)
    caller = Caller(in_memory())
    caller.daemon.ready()
    with caller.socket() as slow_head, caller.socket() as slow_body:
        slow_head.sendall(b"POST /v1/pre")
        slow_body.sendall(b"POST /v1/predict HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{")
        assert [each.recv(9) for each in (slow_head, slow_body)] == [b""] * 2
    assert caller.post({})[0] == 200


def test_a_client_that_never_reads_its_answer_is_cut_off(caller, monkeypatch):
    monkeypatch.setattr(api, "BODY_SECONDS", 1)
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 1)
    monkeypatch.setattr(Answerer, "answer", lambda *_: [b"1" * 30_000_000])

    def is_let_in():
        with caller.socket() as newcomer, suppress(ConnectionError):
            newcomer.sendall(b"GET /v1/openapi.json HTTP/1.1\r\nHost: a\r\n\r\n")
            return b" 200 " in newcomer.recv(99)

    with caller.socket() as deaf:
        deaf.sendall(b"POST /v1/predict HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{}")
        assert b" 200 " in deaf.recv(99)
        eventually(is_let_in)


def test_rarer_failures_get_their_cause_too(caller, monkeypatch):
    status, (not_utf8, nan) = caller.post(b'[{"text": "\xff"}, {"amount": NaN}]')
    assert (status, not_utf8["error"]["reason"], nan["reason"]) == (200, "not_json", "no_known_feature")
    with caller.socket() as connection:
        connection.sendall(b"POST /v1/predict HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n")
        connection.sendall(b"%x\r\n%b" % (4_000_001, b" " * 4_000_001))
        assert b" 413 " in connection.recv(99)
    monkeypatch.setattr(Answerer, "answer", lambda *_: 1 / 0)
    status, answer = caller.post({})
    assert (status, answer["error"]["reason"]) == (500, "internal")


def test_idle_connections_give_way_and_are_counted(in_memory, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 4)
    caller = Caller(in_memory())
    caller.daemon.ready()
    assert caller.post({})[0] == 200
    in_use = caller.connection.sock
    with ExitStack() as stack:
        idle = [stack.enter_context(caller.socket()) for _ in range(10)]
        assert [each.recv(9) for each in idle[:7]] == [b""] * 7
        assert caller.post({})[0] == 200
        assert caller.connection.sock is in_use
        newcomer = stack.enter_context(caller.socket())
        newcomer.sendall(b"POST /v1/predict HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{}")
        assert b" 200 " in newcomer.recv(99)
        assert caller.daemon.metric("api_connections_closed_total") == 8


def test_a_large_array_lets_other_requests_in_and_keeps_its_order(caller, monkeypatch):
    sizes, answer = [], Answerer.answer

    def noting(self, model, messages, now):
        if not sizes:
            other.sendall(b"POST /v1/predict HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{}")
        sizes.append(len(messages))
        return answer(self, model, messages, now)

    asked = events(10_000, seed=1)
    asked[5000] = {"amount": "many"}
    with caller.socket() as other:
        monkeypatch.setattr(Answerer, "answer", noting)
        _, answers = caller.post(asked)
        assert b" 200 " in other.recv(99)
    assert 1 in sizes[:-1]
    assert [each.get("id") for each in answers] == [each.get("id") for each in asked]
    assert answers[9000] == caller.post(asked[9000])[1]


@pytest.mark.real_kafka
def test_a_request_in_flight_is_answered_after_sigterm(service):
    caller = Caller(service())
    caller.daemon.ready()
    body = json.dumps(events(1000)).encode()
    head = f"POST /v1/predict HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n"
    with caller.socket() as connection:
        connection.sendall(head.encode())
        assert b" 100 " in connection.recv(99)
        caller.daemon.process.send_signal(signal.SIGTERM)
        eventually(lambda: not caller.is_listening())
        connection.sendall(body)
        answer = connection.makefile("rb").read()
    assert len(json.loads(answer.partition(b"\r\n\r\n")[2])) == 1000
    assert caller.daemon.process.wait(30) == 0


def test_off_loopback_it_needs_a_token(in_memory, folder):
    config = folder.config(features={"x": {"kind": "text"}}, api={"listen": "0.0.0.0:9465"})
    assert "token_file is required" in bayesd("check", "-c", config, fails=True).stderr
    caller = Caller(in_memory(), token_file=str(folder.write("token", "s3cret\n")))
    caller.daemon.ready()
    for header, status in (("", 401), ("Bearer wrong", 401), ("Bearer é", 401), ("Bearer s3cret", 200)):
        caller.connection.close()
        assert caller.post(None, Authorization=header)[0] == (400 if status == 200 else status)
    assert "s3cret" not in caller.daemon.log


def test_it_waits_for_the_model_and_then_outlasts_kafka(broker, in_memory):
    broker.down, service = True, in_memory()
    caller = Caller(service)
    assert caller.post({})[0] == 503
    broker.down = False
    caller.daemon.ready()
    service.send(events(300))
    caller.daemon.has_learned(300)
    before, broker.down = caller.post({"id": 1, "text": "w1"}), True
    eventually(lambda: caller.daemon.get("/-/ready")[0] == 503)
    assert caller.post({"id": 1, "text": "w1"}) == before and before[1]["label"] == "ok"
