"""What each stage records in its manifest. These models are the stored format of a run."""

from datetime import datetime
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from asofml.task.model import Candidate
from asofml.task.plan import Plan
from asofml.task.times import from_micros

Metrics = dict[str, float | None]
"""A metric is None where it is undefined, such as the AUC of rows of one class."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="constants")


class Stored(Record):
    format: Literal[1] = 1


class Start(Stored):
    """Fixes the task and the cutoff for all of a run's stages."""

    task_file: str
    task_text: str
    cutoff: datetime


class Check(Record):
    name: str
    violations: int | None
    """How many rows or values break the check. None, which fails, if there was nothing to measure."""
    examples: list[str] = []
    advice: str = ""
    passed: bool = False


class Gate(Record):
    name: str
    checks: list[Check]
    seconds: float

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


class Result(Record):
    stage: ClassVar[str]


class Table(Stored):
    """A source's typed rows, shared by the runs whose input is the same."""

    folder: str
    input: str
    """A fingerprint of the files and the code that made the table."""
    files: dict[str, int]
    detected: dict[str, str]
    zoneless: list[str]
    """The columns whose times were written without a zone."""
    from_text: dict[str, str]
    """{column: the type that was chosen for its text}."""


class Days(Record):
    """Which of a source's clocks hold whole days at the cutoff (rule 7)."""

    time: bool = False
    known_at: bool = False


class Known(Record):
    """The rows of a source that were known at the cutoff."""

    rows: int
    fingerprint: str
    newest: datetime | None = None


class Ingested(Result):
    stage = "ingest"
    plan: Plan
    tables: dict[str, Table]
    days: dict[str, Days]
    known: dict[str, Known]


class Period(Record):
    rows: int
    first: datetime | None = None
    last: datetime | None = None

    @classmethod
    def of(cls, rows: int, first: int | None, last: int | None) -> "Period":
        """From times in microseconds."""
        if first is None or last is None:
            return cls(rows=rows)
        return cls(rows=rows, first=from_micros(first), last=from_micros(last))


class Labelled(Result):
    stage = "split"
    sides: dict[str, Period]
    without_target: int
    fingerprint: str
    fold_starts: list[datetime] = []
    classes: list[str] = []
    """The target's values as text, in the model's order. In a binary task the positive class is second."""

    def rows(self, side: str) -> int:
        return self.sides[side].rows if side in self.sides else 0


class GroupEvidence(Record):
    matched: int
    newest_time: datetime | None = None
    newest_known_at: datetime | None = None
    reused: bool = False


class Suspect(Record):
    feature: str
    score: float
    by: Literal["value", "null"]
    flagged: bool


class Featured(Result):
    stage = "features"
    definitions: dict[str, str]
    """{group: a hash of everything that its values depend on}."""
    groups: dict[str, GroupEvidence]
    replayed: int
    suspects: list[Suspect] = []


class Fold(Record):
    train: Period
    validation: Period
    skipped: str | None = None


class Trial(Record):
    candidate: Candidate
    scores: list[float | None]
    mean: float | None


class Statistic(Record):
    feature: str
    kind: str
    in_model: str
    on_train: str
    on_all: str
    agrees: bool
    tells_apart: bool
    """Whether the check would have failed for a model fitted on all rows."""


class Cluster(Record):
    rows: int
    centre: dict[str, float]


class Fitted(Result):
    stage = "fit"
    folds: list[Fold]
    trials: list[Trial]
    chosen: Candidate
    treatments: dict[str, str]
    """{feature: how it is imputed or encoded}."""
    weights: dict[str, float]
    weight_kind: str
    clusters: list[Cluster] = []
    statistics: list[Statistic]
    rows_fingerprint: str


class Scored(Record):
    rows: int
    metrics: Metrics


class Distribution(Record):
    """A feature on the training rows, in bins: numbers between `edges`, or the `values` and all others."""

    edges: list[float] | None = None
    values: list[str] = []
    shares: list[float]
    null_rate: float


class Drift(Record):
    feature: str
    psi: float
    train_null_rate: float
    null_rate: float


class Curve(Record):
    x: list[float]
    y: list[float]


class Evaluated(Result):
    stage = "evaluate"
    metrics: Metrics
    baseline: Metrics = {}
    interval: tuple[float, float] | None
    slices: dict[str, dict[str, Scored]] = {}
    periods: dict[str, Scored] = {}
    curves: dict[str, Curve] = {}
    confusion: list[list[int]] = []
    distributions: dict[str, Distribution]
    drift: list[Drift]


class Comparison(Record):
    """The new model and the champion on the same rows."""

    rows: int
    challenger: float
    champion: float
    gain_interval: tuple[float, float] | None


class Registered(Result):
    stage = "register"
    version: int
    new: bool
    promoted: bool
    reason: str
    comparison: Comparison | None = None
    mlflow_run: str
    mlflow_experiment: str


class Predicted(Result):
    stage = "score"
    version: int
    rows: int
    out: str
    drift: list[Drift]


class Failure(Stored):
    stage: str
    message: str
    exit_status: int
    gates: list[Gate]


class Evidence(Stored):
    """What a model version carries, so that it can be trusted, used and compared once its run is gone."""

    cutoff: datetime
    code_version: str
    libraries: dict[str, str]
    gates: list[Gate]
    ingested: Ingested
    labelled: Labelled
    featured: Featured
    fitted: Fitted
    evaluated: Evaluated
