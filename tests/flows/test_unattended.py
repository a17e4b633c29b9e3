import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest
from faults import prepare_promotion
from prefect.blocks.notifications import CustomWebhookNotificationBlock, SlackWebhook
from projects import (
    actions,
    add_month,
    edit_params,
    liftgate,
    month,
    processes_in,
    run,
    running,
    summary,
    wait_for,
)

from liftgate.flows.retrain import retrain
from liftgate.registry.record import Record

pytestmark = pytest.mark.servers


def test_a_schedule_picks_up_a_new_file_then_finds_nothing_new_and_stops_cleanly(project, alone):
    prepare_promotion(project)
    with running(project, "schedule", "--cron", "* * * * *", "--timezone", "Asia/Shanghai", **alone):
        wait_for(lambda: summary(project)["decision"] == "unchanged")
        assert summary(project)["counts"]["files"] == 2  # stopping may cut off the next minute's run
    assert actions(project) == [("promoted", 1), ("promoted", 2)]
    wait_for(lambda: not processes_in(project), 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("daily",), "cron expression"),
        (("0 0 3 * * 1",), "five fields"),
        (("0 3 * * *", "--timezone", "Mars"), "time zone"),
    ],
)
def test_a_bad_schedule_is_refused(project, options, message):
    assert message in liftgate(project, "schedule", "--cron", *options, status=2).err


@pytest.fixture
def inbox(project):
    """The subjects that a webhook named in params has been sent."""
    subjects = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            subjects.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["subject"])
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        block = CustomWebhookNotificationBlock(name="team", url=url, json_data={"subject": "{{subject}}"})
        block.save("team", overwrite=True)
        edit_params(project, notify={"blocks": ["custom-webhook/team", "custom-webhook/absent"]})
        yield subjects
        server.shutdown()


def test_people_hear_once_of_silence_a_promotion_a_block_and_a_crash(project, inbox):
    ledger = project / ".liftgate/registry/ledger.json"
    content = json.loads(ledger.read_bytes())
    content["entries"][0]["time"] = (datetime.now(UTC) - timedelta(days=50)).isoformat()
    ledger.write_text(json.dumps(content))
    edit_params(project, notify={"blocks": ["custom-webhook/team"]})
    run(project)
    run(project)
    edit_params(project, notify={"blocks": ["custom-webhook/absent", "custom-webhook/team"]})
    run(prepare_promotion(project))
    add_month(project, 3, pd.concat([month(3), month(3)]))
    run(project, status=3)
    run(project, status=3)
    add_month(project, 3, month(3).drop(columns="orders"))
    assert "holdout.key" in liftgate(project, "run", status=2).err
    assert inbox == [f"liftgate coupons: {event}" for event in ("silent", "promoted", "blocked", "crashed")]


def test_a_slack_hook_that_answers_404_is_reported_and_tried_until_it_takes_the_message(project, capsys):
    statuses, taken = [404] * 4, []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            content = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = statuses.pop() if statuses else 200
            taken.extend([content["title"]] if status == 200 else [])
            self.send_response(status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        SlackWebhook(url=f"json://127.0.0.1:{server.server_port}").save("flaky", overwrite=True)
        edit_params(prepare_promotion(project), notify={"blocks": ["slack-webhook/flaky"]})
        assert retrain(str(project), retry_seconds=(0,)).decision == "promoted"
        assert (capsys.readouterr().err.count("Could not notify"), taken) == (3, [])
        for _ in range(2):
            retrain(str(project), retry_seconds=(0,))
        server.shutdown()
    assert taken == ["liftgate coupons: promoted"]


def test_a_retirement_is_announced_though_its_run_died_before_the_verdict(project, inbox, monkeypatch):
    commit = Record.commit

    def dying(record, ledger, entry):
        commit(record, ledger, entry)
        raise MemoryError

    edit_params(project, notify={"events": ["retired"]})
    add_month(project, 2, month(2, effect=-1))
    edit_params(project, gate={"approval": "manual"})
    run(project)  # the first contradiction is only doubted
    add_month(project, 3, month(3, effect=-1))
    with monkeypatch.context() as patched:
        patched.setattr(Record, "commit", dying)
        with pytest.raises(MemoryError):
            retrain(str(project))
    assert (actions(project)[-1], inbox) == (("retired", 1), [])
    run(project)
    run(project)
    assert inbox == ["liftgate coupons: retired"]
