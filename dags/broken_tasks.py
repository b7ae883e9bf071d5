"""Shows each task file that gives no DAG as an import error in Airflow."""

import os
from pathlib import Path

from asofml.orchestration.discovery import raise_for_broken

raise_for_broken(os.environ.get("ASOFML_TASKS") or Path(__file__).parents[1] / "include" / "tasks")
