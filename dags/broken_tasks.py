"""Shows the task files that give no DAG as an import error in Airflow, without taking the others down."""

import os
from pathlib import Path

from asofml.orchestration.discovery import raise_for_broken

raise_for_broken(os.environ.get("ASOFML_TASKS") or Path(__file__).parents[1] / "include" / "tasks")
