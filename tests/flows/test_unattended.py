import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest
from faults import prepare_promotion
from prefect.blocks.notifications import CustomWebhookNotificationBlock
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

pytestmark = pytest.mark.servers


def test_a_schedule_picks_up_a_new_file_then_finds_nothing_new_and_stops_cleanly(project, alone):
    prepare_promotion(project)
    # The sixth field is the second.
    with running(project, "schedule", "--cron", "* * * * * */10", "--timezone", "Asia/Shanghai", **alone):
        wait_for(lambda: summary(project)["decision"] == "unchanged")
    assert actions(project) == [("promoted", 1), ("promoted", 2)]
    assert summary(project)["counts"]["files"] == 2
    wait_for(lambda: not processes_in(project), 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [(("daily",), "cron expression"), (("0 3 * * *", "--timezone", "Mars"), "time zone")],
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
