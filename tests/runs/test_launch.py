import subprocess
import sys

import pytest

from asofml.runs.class_archive import archive_options
from tests.servers import environment

JOB = """
from asofml.runs import class_archive, launch, session
session._launch(launch.launch_settings(None, make_archive=True) | {"spark.master": "local"})
context = session.start_spark().sparkContext
class_archive.leave_archive(context)
print(any("SharedArchiveFile" in each for each in context.getConf().get("spark.driver.extraJavaOptions").split()))
"""


@pytest.mark.slow
def test_a_first_job_leaves_a_class_archive_that_the_next_starts_from(tmp_path):
    variables = environment(XDG_CACHE_HOME=tmp_path / "a cache")
    said = [subprocess.check_output([sys.executable, "-c", JOB], env=variables, text=True) for _ in range(2)]
    assert said == ["False\n", "True\n"]
    assert [file.suffix for file in tmp_path.glob("a cache/asofml/*")] == [".jsa"]


def test_a_process_that_will_leave_no_archive_does_not_pay_for_recording_one(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert archive_options(make=False) == []
