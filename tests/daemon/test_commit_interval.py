"""A trickle shares its commits, and nothing else waits."""

import time

from tests.support.generated import events


def test_a_trickle_shares_commits_and_its_first_event_goes_at_once(service_anywhere, client):
    service = service_anywhere(kafka={"client": client, "commit_interval": "6s"})
    daemon = service.start().ready()
    first, *others = events(12, labeled=0)
    service.send([first])
    service.predictions(1)
    for each in others:
        service.send([each])
        time.sleep(0.02)
    assert len(service.predictions(12)) == 12
    daemon.wait(lambda: daemon.metric("events_total") == 12)
    assert daemon.metric("batch_duration_seconds_count") in (2, 3)


def test_a_backlog_never_waits(service):
    """With a wait after each commit, it wouldn't get this far within a test's patience."""
    service = service(kafka={"commit_interval": "10s"})
    service.create("events")
    service.send(events(3000))
    daemon = service.start().ready()
    daemon.wait(lambda: daemon.metric("labels_total") > 2000)
    assert daemon.metric("batch_duration_seconds_count") > 7


def test_zero_commits_each_event_at_once(service_anywhere):
    service = service_anywhere(kafka={"commit_interval": 0})
    daemon = service.start().ready()
    for count, each in enumerate(events(5, labeled=0), 1):
        service.send([each])
        daemon.wait(lambda count=count: daemon.metric("batch_duration_seconds_count") == count)
