import signal

import pytest
from faults import (
    BEFORE_ALIAS,
    BEFORE_COMMIT,
    assert_next_run_finishes,
    assert_races_are_consistent,
    assert_whole,
    interrupted_run,
    prepare_promotion,
    start_run,
)
from projects import (
    actions,
    liftgate,
    processes_in,
    scores,
    start,
    wait_for,
)

pytestmark = pytest.mark.servers


@pytest.mark.parametrize(
    ("point", "number"),
    [(100, signal.SIGKILL), (BEFORE_COMMIT, signal.SIGTERM), (BEFORE_ALIAS, signal.SIGKILL)],
)
def test_a_killed_run_leaves_a_champion_and_the_next_run_finishes(project, point, number):
    before = scores(prepare_promotion(project))
    assert interrupted_run(project, point, number) in (-number, 128 + number)
    assert_whole(project, before)
    assert not assert_next_run_finishes(project).equals(before)


def test_two_runs_started_together_make_one_decision(project):
    prepare_promotion(project)
    for process in [start_run(project), start_run(project)]:
        process.join()
        assert process.exitcode == 0
    assert actions(project) == [("promoted", 1), ("promoted", 2)]


def test_racing_promoters_leave_one_ledger_and_its_alias(project):
    assert_races_are_consistent(project, project)


def test_no_process_outlives_a_killed_run(project, alone):
    with start(project, "liftgate", "run", **alone) as process:
        wait_for(lambda: len(processes_in(project)) > 1)
        process.kill()
    wait_for(lambda: not processes_in(project), 20)


def test_a_prefect_server_that_is_down_gets_a_short_error(project):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from liftgate.cli.processes import free_port

    with temporary_settings({PREFECT_API_URL: f"http://127.0.0.1:{free_port()}/api"}):
        assert "PREFECT_API_URL" in liftgate(project, "run", status=1).err
