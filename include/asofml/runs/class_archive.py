"""Java's class-data archive, which spares each later JVM the reading and verifying of Spark's classes.

Making one takes several seconds, which a DAG's other jobs win back, so its first job leaves one in the user's cache
folder. Java ignores an archive that does not match.
"""

import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from asofml.runs.environment import find_java, package_folder
from asofml.task.task import digest

_RECORD = "-XX:+RecordDynamicDumpInfo"
_OPEN_COMMANDS = "--add-opens=java.management/com.sun.jmx.mbeanserver=ALL-UNNAMED"
_QUIET = "-Xlog:cds*=off"
# Each installation has its own, of about 130 MB.
_KEPT = 3


def _archive() -> Path:
    parts = (Path(find_java() or "").resolve(), package_folder("pyspark") / "jars")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "asofml")
    return cache / f"classes-{digest([(str(part), part.stat().st_mtime) for part in parts])}.jsa"


def archive_options(*, make: bool) -> list[str]:
    """Java's options that use the archive, or else prepare to `make` it."""
    if os.path.exists(archive := _archive()):
        return [f"-XX:SharedArchiveFile={archive}", _QUIET]
    return [_RECORD, _OPEN_COMMANDS, _QUIET] if make else []


def leave_archive(context: Any) -> None:
    """For the end of a process. A half-written archive would crash Java, so it gets its name only when whole."""
    if _RECORD not in context.getConf().get("spark.driver.extraJavaOptions", ""):
        return
    # It is only a cache, so a failure to write it stops nothing.
    with suppress(Exception):
        draft = (archive := _archive()).with_suffix(f".{uuid.uuid4().hex}")
        archive.parent.mkdir(parents=True, exist_ok=True)
        _dump(context._gateway, draft)
        draft.rename(archive)
        for old in sorted(archive.parent.glob("classes-*"), key=os.path.getmtime)[:-_KEPT]:
            old.unlink()


def _dump(gateway: Any, file: Path) -> None:
    """What `jcmd PID VM.cds dynamic_dump FILE` does, which a Java runtime alone does not have."""
    jvm = gateway.jvm

    def holding(kind: Any, value: object) -> Any:
        (array := gateway.new_array(kind, 1))[0] = value
        return array

    arguments = holding(jvm.Object, holding(jvm.String, f'dynamic_dump "{file}"'))
    signature = holding(jvm.String, "[Ljava.lang.String;")
    commands = jvm.javax.management.ObjectName("com.sun.management:type=DiagnosticCommand")
    jvm.java.lang.management.ManagementFactory.getPlatformMBeanServer().invoke(commands, "vmCds", arguments, signature)
