"""Reads one source through the ingest stage."""

from asofml.sources.snapshots import open_snapshots
from asofml.sql.columns import cols


def ingested(project, path, columns, zone="UTC", **source):
    """The named columns as tuples, in order of the first."""
    features = [name for name in columns if name != source.get("time")]
    project.task(
        timezone=zone,
        sources={"rows": ({"path": path} if path else {}) | source},
        labels={"source": "rows"},
        features={f"g{at}": {"columns": [name]} for at, name in enumerate(features)},
    )
    run = project.ingested()
    with run.session():
        table = open_snapshots(run)["rows"].frame.select(*cols(columns)).toArrow()
    return sorted((tuple(row.values()) for row in table.to_pylist()), key=lambda row: row[0])
