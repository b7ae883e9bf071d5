"""`asofml up`, and the DAG under its real scheduler with real spark-submit. The tests share it, and run in order."""

import json
import re
from datetime import UTC, datetime

import psutil
import pytest

from asofml.cli.init import write_dag_files
from tests.browser import browser_page
from tests.project import Project
from tests.servers import BIN, Airflow, environment, free_port, is_alive, process, until
from tests.shop import TASK, write_shop

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    folder = tmp_path_factory.mktemp("up") / "{{ project }}"
    write_shop(
        project := Project(folder, None), 600, features={name: TASK["features"][name] for name in ("order", "week")}
    )
    write_dag_files(folder / "dags")
    project.write("broken.yaml", "name: broken\nlabels: {}\n")
    ports, log = ["--airflow-port", free_port(), "--mlflow-port", free_port()], folder / "up.log"
    with process([BIN / "asofml", "up", *ports], log, cwd=folder, env=environment()) as server:
        until(lambda: "Ctrl-C" in log.read_text() or server.poll() is not None, 240)
        airflow = Airflow(*re.search(r"Airflow  (\S+) .*password (\S+)\)", log.read_text()).groups())
        airflow.unpause("t")
        yield folder, airflow, server


def test_a_broken_task_file_shows_as_an_import_error(up):
    (error,) = until(lambda: up[1]("importErrors")["import_errors"])
    assert "broken.yaml" in error["stack_trace"]


def test_the_trigger_form_refuses_a_future_cutoff_at_once(up):
    _, airflow, _ = up
    with browser_page() as page:
        page.goto(f"{airflow.url}/dags/t")
        page.fill("input[name=username]", "admin")
        page.fill("input[name=password]", airflow.password)
        page.click("button[type=submit]")
        page.get_by_role("button", name="Trigger").first.click()
        form = page.get_by_role("dialog")
        form.get_by_text("Let the new model become the champion").wait_for()
        form.locator("[name=element_cutoff]").fill("2999-01-01")
        form.get_by_role("button", name="Trigger").last.click()
        (run,) = until(lambda: airflow.runs("t"), 30)
    ingest = airflow.finished("t", run["dag_run_id"])["ingest"]
    assert (ingest["state"], ingest["try_number"]) == ("failed", 1)
    assert "is in the future" in airflow.log("t", run["dag_run_id"], "ingest")


def test_a_manual_run_with_no_logical_date_registers_and_announces_a_champion(up):
    folder, airflow, _ = up
    began = datetime.now(UTC)
    airflow("dags/t/dagRuns", {"dag_run_id": "by-hand", "logical_date": None})
    tasks = airflow.finished("t", "by-hand")
    assert [task["state"] for task in tasks.values()] == ["success"] * 6
    summary = json.loads(next(folder.glob(".asofml/runs/t/by-hand-*/summary.json")).read_text())
    assert (summary["model_version"], summary["promoted"]) == (1, True)
    assert abs((datetime.fromisoformat(summary["cutoff"]) - began).total_seconds()) < 10
    (event,) = airflow("assets/events")["asset_events"]
    assert (event["name"], event["extra"]) == ("t_champion", {"version": 1})
    links = airflow("dags/t/dagRuns/by-hand/taskInstances/register/links")["extra_links"]
    with browser_page() as page:
        page.goto(links["Report"])
        assert "promoted to champion" in page.frame_locator("iframe").locator("#verdict").inner_text()


def test_everything_listens_on_loopback_and_stops_cleanly(up):
    server = up[2]
    started = server.children(recursive=True)
    addresses = {
        each.laddr.ip for child in started for each in child.net_connections() if each.status == psutil.CONN_LISTEN
    }
    assert addresses == {"127.0.0.1"}
    server.terminate()
    assert server.wait(60) == 0
    assert not [child for child in started if is_alive(child)]
