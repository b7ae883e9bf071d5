import json
import subprocess
import sys

from tests.servers import environment
from tests.shop import TASK

PARSE = """
import json, runpy, sys
from datetime import datetime, timezone
from types import SimpleNamespace
found = runpy.run_path(sys.argv[1] + "/tasks.py")
dags = {name: dag for name, dag in found.items() if type(dag).__name__ == "DAG"}
try:
    runpy.run_path(sys.argv[1] + "/broken_tasks.py")
    broken = None
except Exception as error:
    broken = str(error)
from asofml.orchestration.operator import cutoff_of
one, two = (datetime(2024, 1, day, tzinfo=timezone.utc) for day in (1, 2))
contexts = [{"params": {"cutoff": given}, "dag_run": SimpleNamespace(logical_date=logical, run_after=two)}
            for given, logical in (("2023-06-01", one), (None, one), (None, None))]
print(json.dumps({
    "heavy": [name for name in ("pyspark", "mlflow", "great_expectations") if name in sys.modules],
    "dags": {name: [[task.task_id, sorted(task.upstream_task_ids), type(task).__mro__[1].__name__]
                    for task in dag.tasks] for name, dag in dags.items()},
    "schedules": {name: [getattr(dag.timetable, "expression", None),
                         str(getattr(dag.timetable, "timezone", None)), dag.catchup] for name, dag in dags.items()},
    "broken": broken,
    "cutoffs": [cutoff_of(context, "America/New_York").isoformat() for context in contexts],
}))
"""


def parse(dags, tmp_path, **more):
    done = subprocess.run(
        [sys.executable, "-c", PARSE, dags],
        env=environment(AIRFLOW_HOME=tmp_path / "airflow", **more),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_the_examples_parse_into_chains_without_heavy_imports(tmp_path, pytestconfig):
    found = parse(pytestconfig.rootpath / "dags", tmp_path)
    stages = ["ingest", "split", "features", "fit", "evaluate", "register"]
    assert found["dags"]["flight_delay"] == [
        [name, stages[:at][-1:], "SparkSubmitOperator"] for at, name in enumerate(stages)
    ]
    assert found["schedules"]["flight_delay"] == ["0 0 * * *", "America/New_York", False]
    assert (set(found["dags"]), found["heavy"], found["broken"]) == ({"flight_delay", "churn", "churn.score"}, [], None)
    # The parameter, else the logical date, else the time of the trigger: never the time of the try.
    assert found["cutoffs"] == ["2023-06-01T04:00:00+00:00", "2024-01-01T00:00:00+00:00", "2024-01-02T00:00:00+00:00"]


def test_a_broken_task_file_takes_no_other_dag_down(tmp_path, pytestconfig):
    good = TASK | {"name": "good", "spark": {"conf": {"spark.hadoop.key": "${ONLY_SET_ON_WORKERS}"}}}
    for name, task in {
        "a": good,
        "b": good,
        "c": good | {"lables": 1},
        "d": good | {"name": "d", "schedule": "often"},
    }.items():
        (tmp_path / f"{name}.yaml").write_text(json.dumps(task, indent=1))
    (tmp_path / "compose.yaml").write_text("services: {}")
    found = parse(pytestconfig.rootpath / "dags", tmp_path, ASOFML_TASKS=tmp_path)
    assert list(found["dags"]) == ["good"]
    for line, said in zip(
        found["broken"].splitlines(), ("is also the name in", "Did you mean 'labels'", "is no schedule"), strict=True
    ):
        assert said in line
