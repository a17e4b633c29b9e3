import http.client
import json
import re
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

import pandas as pd
import psutil
import pytest
from champions import MONEY, assert_same_scores, customers, make_project, set_champion, set_params, trained

from liftgate import UpliftModel, simulate
from liftgate.params.targeting import TargetingParams
from liftgate.policy.policy import Policy
from liftgate.policy.requests import Responder
from liftgate.serving.protocol import MAX_BYTES, MAX_ROWS

FRAME = customers(60)
RECORDS = json.loads(FRAME.to_json(orient="records"))
COMMAND = [sys.executable, "-c", "from liftgate.cli.main import main; main()", "serve", "--port"]


@contextmanager
def serving(project):
    with subprocess.Popen([*COMMAND, "0"], cwd=project.root, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield (
                server,
                next(int(found[1]) for line in server.stderr if (found := re.search(r":(\d+)/inv", line))),
            )
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="module")
def port(project):
    with serving(project) as (_, port):
        yield port


@pytest.fixture
def changing(project):
    yield project
    make_project(project.root)


def call(port, body=None, path="/invocations", **headers):
    content = body if isinstance(body, str | None) else json.dumps(body)
    headers = {"Content-Type": "application/json"} | {k.replace("_", "-"): v for k, v in headers.items()}
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET" if body is None else "POST", path, content, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def scored(port, body=None, **headers):
    status, text = call(port, body or {"inputs": RECORDS}, **headers)
    assert status == 200, text
    return pd.DataFrame(json.loads(text)["predictions"])


def test_every_format_gives_what_predict_gives(port):
    expected = trained().predict(FRAME, **MONEY)
    loose = FRAME[FRAME.columns[::-1]].assign(note="extra").astype({"orders": float})
    assert FRAME["age"].isna().any()
    for body in (
        {"dataframe_records": RECORDS},
        {"dataframe_split": json.loads(loose.to_json(orient="split"))},
        {"instances": [{key: value for key, value in row.items() if value is not None} for row in RECORDS]},
        {"inputs": {name: [row[name] for row in RECORDS] for name in FRAME}},
    ):
        assert_same_scores(scored(port, body), expected)
    from_csv = scored(port, loose.to_csv(index=False), Content_Type="text/csv; charset=utf-8")
    assert_same_scores(from_csv.astype({"customer_id": int}), expected)
    assert_same_scores(
        scored(port, {"inputs": RECORDS[0]}).drop(columns="rank"), expected[:1].drop(columns="rank")
    )


@pytest.mark.parametrize("ids", [["007", None], [12345678901234567891, None], [2**53 + 1, 1], ["=a", 5]])
def test_ids_come_back_as_they_went_in(port, ids):
    _, text = call(port, {"inputs": [{**RECORDS[0], "customer_id": name} for name in ids]})
    assert [row["customer_id"] for row in json.loads(text)["predictions"]] == ids


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"inputs": [{key: value for key, value in RECORDS[0].items() if key != "orders"}]}, "'orders'"),
        ({"inputs": [{**RECORDS[0], "orders": "many"}]}, "'orders'"),
        ({"inputs": [{**RECORDS[0], "region": ["north"]}]}, "'region'"),
        ({"inputs": [{**RECORDS[0], "customer_id": {"a": 1}}]}, "'customer_id'"),
        ({"inputs": {**RECORDS[0], "orders": [1, 2]}}, "orders: 2"),
        ({"inputs": [[1, 2, 3]]}, "by name"),
        ({"inputs": []}, "'inputs'"),
        ({"inputs": RECORDS, "params": {"budget": 1}}, "'params'"),
        ({"rows": RECORDS}, "'rows'"),
        ({"dataframe_split": {"data": [[1]]}}, "'columns'"),
        ({"dataframe_split": {"columns": ["a", "b"], "data": [[1, 2], [1]]}}, "Row 2"),
        ({"dataframe_split": {"columns": ["a", "a"], "data": [[1, 2]]}}, "'a'"),
        ("{not json", "JSON"),
        ("[]", "dataframe_split"),
    ],
)
def test_a_bad_request_gets_a_400_that_names_the_field(port, body, named):
    status, text = call(port, body)
    assert status == 400
    assert named in json.loads(text)["message"]


def test_limits_and_plain_routes(port):
    assert [call(port, path=path)[0] for path in ("/ping", "/health", "/version")] == [200] * 3
    assert call(port, "x", Content_Type="text/plain")[0] == 415
    assert call(port, "", Content_Type="text/csv")[0] == 400
    assert call(port, FRAME[:0].to_csv(index=False), Content_Type="text/csv")[0] == 400
    assert call(port, {"inputs": [{}] * (MAX_ROWS + 1)})[0] == 413
    assert call(port, "", Content_Length=str(MAX_BYTES + 1))[0] == 413
    assert call(port, path="/ping", Host="other.invalid")[0] == 400


def test_it_follows_promotions_rollbacks_and_retirements(port, changing):
    for version in (2, 1):
        set_champion(changing, version)
        assert_same_scores(scored(port), trained(version - 1).predict(FRAME, **MONEY))
        assert set(scored(port)["version"]) == {version}
    set_champion(changing, None)
    assert scored(port)["version"].isna().all()
    assert set(scored(port)["uplift"]) == {0.1}


def test_it_follows_params_and_outlasts_a_typo_in_them(port, changing):
    set_params(changing.root, cost=1000)
    assert not scored(port)["treat"].any()
    set_params(changing.root, cots=0)
    assert not scored(port)["treat"].any()
    set_params(changing.root, eligible="consent")
    assert "'consent'" in call(port, {"inputs": RECORDS})[1]


def test_a_budget_with_no_audience_is_spread_over_one_whole_campaign():
    """The effect is weak, so that a model's folds disagree and would mislead the cut-off."""
    train, _ = simulate(12_000, effect=0.2).experiment().split()
    model = UpliftModel(learners=["t"], outcomes="additive").fit(train)
    responder, later = Responder(Policy(model, TargetingParams(budget=600))), customers(24_000)
    treated = sum(responder.answer(later[start::20])["treat"].sum() for start in range(20))
    assert responder.cutoff.audience == 12_000
    error = (1 / (0.05 * len(train)) + 1 / 1200) ** 0.5
    assert treated == pytest.approx(1200, rel=3 * error)


def test_a_withdrawn_model_is_not_served_in_place_of_one_that_cannot_be(port, changing):
    set_params(changing.root, budget=10)
    set_champion(changing, None)
    status, text = call(port, {"inputs": RECORDS})
    assert (status, call(port, path="/health")[0]) == (503, 503)
    assert "targeting.audience" in text


def test_it_listens_on_loopback_alone_and_stops_cleanly(project, port):
    taken = subprocess.run(
        [*COMMAND, str(port)], cwd=project.root, capture_output=True, text=True, timeout=60
    )
    assert (taken.returncode, "--port" in taken.stderr) == (2, True)
    with serving(project) as (server, own_port):
        scored(own_port)
        process = psutil.Process(server.pid)
        assert {socket.laddr.ip for socket in process.net_connections()} == {"127.0.0.1"}
        assert not process.children()
        server.send_signal(signal.SIGINT)
        assert server.wait(30) == 0
