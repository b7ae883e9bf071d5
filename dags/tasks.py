"""An Airflow DAG for each task file under ASOFML_TASKS, or else for the examples."""

import os
from pathlib import Path

from asofml.orchestration.discovery import task_dags

globals().update(task_dags(os.environ.get("ASOFML_TASKS") or Path(__file__).parents[1] / "include" / "tasks"))
