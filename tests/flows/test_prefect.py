"""Which Prefect server a command uses, and what it does there."""

import os
from unittest.mock import patch

import httpx
import pytest
from projects import edit_params, liftgate, month, new_project, shell, summary
from ruamel.yaml import YAML

from liftgate.cli.prefect_server import prefect_server
from liftgate.labels import deployment_name
from liftgate.project import Project


@pytest.mark.servers
def test_the_project_s_server_refuses_foreign_names_and_leaves_the_team_s_database(project, alone, tmp_path):
    team = f"sqlite+aiosqlite:///{tmp_path}/team.db"
    with patch.dict(os.environ, PREFECT_API_DATABASE_CONNECTION_URL=team):
        del os.environ["PREFECT_API_URL"]
        with prefect_server(Project.at(project)) as server:
            server.wait()
            for host, status in (("other.example", 400), ("localhost", 201)):
                answer = httpx.post(f"{server.url}/flows/", json={"name": "new"}, headers={"Host": host})
                assert answer.status_code == status
    assert not (tmp_path / "team.db").exists()


@pytest.mark.servers
def test_the_server_of_prefect_s_profile_is_used(project, prefect_url, tmp_path):
    profile = f'active = "team"\n[profiles.team]\nPREFECT_API_URL = "{prefect_url}"\n'
    (tmp_path / "profiles.toml").write_text(profile)
    with patch.dict(os.environ, PREFECT_HOME=str(tmp_path)):
        del os.environ["PREFECT_API_URL"]
        with prefect_server(Project.at(project)) as server:
            assert (server.url, server.children) == (prefect_url, ())


@pytest.mark.servers
def test_a_folder_and_a_name_with_the_marks_of_an_address_work(tmp_path):
    root = new_project(tmp_path / "feature%2Fx My%20Projects? #1" / "p", month(1, 2000))
    edit_params(root, name="R&D #1?")
    shell(root, "liftgate", "run", PREFECT_API_URL=None)
    assert summary(root)["gate"]["conditions"]
    liftgate(root, "score", "customers.csv", "--out", "scores.csv", "--version", 1)
    assert (list(tmp_path.iterdir()), list(root.parent.iterdir())) == ([root.parent], [root])


def test_projects_of_one_name_get_deployments_of_their_own_that_prefect_accepts(tmp_path):
    from prefect.client.schemas.actions import DeploymentCreate

    names = {deployment_name("R&D"), deployment_name("R%D"), deployment_name("coupons")}
    for team in ("north", "south"):
        root = new_project(tmp_path / team / "R&D", month(1, 300))
        names.add(YAML().load(root / "prefect.yaml")["deployments"][0]["name"])
    assert len(names) == 5
    assert "coupons" in names
    for name in names:
        DeploymentCreate(name=name, flow_id="0" * 32)


@pytest.mark.servers
def test_two_projects_deploy_side_by_side(tmp_path, prefect_url):
    httpx.post(f"{prefect_url}/work_pools/", json={"name": "default", "type": "process"})
    for team in ("north", "south"):
        shell(new_project(tmp_path / team / "p", month(1, 300)), "prefect", "--no-prompt", "deploy", "--all")
    found = httpx.post(f"{prefect_url}/deployments/filter", json={}).json()
    assert len([one for one in found if one["name"].startswith("p-")]) == 2
