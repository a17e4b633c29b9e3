import json
import subprocess
import sys
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from champions import MONEY, assert_same_scores, customers, make_project, trained
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.scoring_server import invocations

import liftgate
from liftgate import UpliftModel
from liftgate.errors import InputError
from liftgate.registry.pyfunc import log_pyfunc, model_folder_in
from liftgate.registry.pyfunc_load import load, save_settings
from liftgate.registry.record import Record

FRAME = customers(200)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    project = make_project(tmp_path_factory.mktemp("logged"))
    mlflow.set_tracking_uri(f"sqlite:///{project.root}/mlflow.db")
    try:
        experiment = mlflow.create_experiment("coupons", (project.root / "mlruns").as_uri())
        with mlflow.start_run(experiment_id=experiment):
            uri = log_pyfunc(Record(project).model_folder(1), project.params)
        return Path(mlflow.artifacts.download_artifacts(uri, dst_path=project.root / "downloaded"))
    finally:
        mlflow.set_tracking_uri(None)


@pytest.fixture(scope="module")
def pyfunc(folder):
    return mlflow.pyfunc.load_model(folder)


def test_it_predicts_what_the_model_does_whatever_the_types(pyfunc):
    expected = trained().predict(FRAME, **MONEY)
    loose = FRAME[FRAME.columns[::-1]].assign(note="extra").astype({"orders": float, "region": "category"})
    for frame in (FRAME, loose, FRAME.convert_dtypes()):
        assert_same_scores(pyfunc.predict(frame), expected)
    with pytest.raises(MlflowException, match="no column 'orders'"):
        pyfunc.predict(FRAME.drop(columns="orders"))


@pytest.mark.servers
def test_mlflows_server_gives_the_same_in_every_format(pyfunc):
    records = json.loads(FRAME.to_json(orient="records"))
    bodies = [
        {"dataframe_split": json.loads(FRAME.to_json(orient="split"))},
        *({key: records} for key in ("dataframe_records", "instances", "inputs")),
        {"inputs": {name: [row[name] for row in records] for name in FRAME}},
    ]
    requests = [(json.dumps(body), "application/json") for body in bodies]
    for body, media_type in [*requests, (FRAME.to_csv(index=False), "text/csv")]:
        answer = json.loads(invocations(body, media_type, pyfunc, None).response)
        assert_same_scores(pd.DataFrame(answer["predictions"]), trained().predict(FRAME, **MONEY))


def test_it_holds_no_pickle_no_units_and_no_requirement_on_liftgate(folder):
    names = {path.name for path in folder.rglob("*")}
    assert not {name for name in names if "pkl" in name or "example" in name}
    assert not names & {"units.npz", "uv.lock", "pyproject.toml"}
    for name in ("requirements.txt", "conda.yaml", "python_env.yaml"):
        assert "liftgate" not in (folder / name).read_text()
    assert UpliftModel.load(model_folder_in(folder)).predict(FRAME).equals(trained().predict(FRAME))


def test_the_projects_words_for_missing_mean_what_they_do_in_a_file(tmp_path):
    project = make_project(tmp_path)
    data = project.params.data.model_copy(update={"missing": ("-999", "unknown")})
    save_settings(project.params.model_copy(update={"data": data}), tmp_path / "settings.json")
    predict = load({"settings": tmp_path / "settings.json", "model": Record(project).model_folder(1)})
    frame = FRAME.set_axis([7] * len(FRAME))
    assert frame["age"].isna().any()
    for age in (frame["age"].fillna(-999), frame["age"].astype("str").fillna("unknown")):
        assert_same_scores(predict(frame.assign(age=age)), trained().predict(FRAME, **MONEY))


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "settings.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="format 2"):
        load({"settings": tmp_path / "settings.json"})


@pytest.mark.servers
def test_it_loads_with_its_requirements_alone(folder, tmp_path):
    FRAME.to_csv(tmp_path / "customers.csv", index=False)
    installed = str(Path(liftgate.__file__).parents[1])
    program = f"""
import sys, mlflow, pandas
sys.path.remove({installed!r})
sys.modules.update(dict.fromkeys(["dvc", "prefect", "great_expectations", "filelock", "rich"]))
model = mlflow.pyfunc.load_model({str(folder)!r})
model.predict(pandas.read_csv("customers.csv")).to_csv("out.csv", index=False)
assert "liftgate.zip" in sys.modules["liftgate"].__file__
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert_same_scores(pd.read_csv(tmp_path / "out.csv"), trained().predict(FRAME, **MONEY))
