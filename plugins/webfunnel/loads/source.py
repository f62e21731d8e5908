"""The `Source` protocol, and the values that its methods exchange with their callers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, Protocol, TypeVar

from pydantic import BaseModel

from webfunnel.extras import translate_import_errors
from webfunnel.loads.context import LoadContext
from webfunnel.loads.results import LoadResult
from webfunnel.problems import Problem


class Job(BaseModel):
    """The work of one mapped task. It is stored in an XCom, so it must hold no secrets."""

    name: str
    days: str = ""
    """The dates to load, as shown in a failure email."""


JobType = TypeVar("JobType", bound=Job)


@dataclass(frozen=True)
class JobPlan(Generic[JobType]):
    """The jobs of one run."""

    jobs: Sequence[JobType]
    alerts: Mapping[str, str] = field(default_factory=dict)
    """Conditions that need attention although no task fails, as a hint by title."""


@dataclass(frozen=True)
class CheckResult:
    """One line of `webfunnel check`."""

    subject: str
    detail: str | Problem
    is_warning: bool = False

    @property
    def status(self) -> Literal["ok", "warn", "FAIL"]:
        return "FAIL" if isinstance(self.detail, Problem) else "warn" if self.is_warning else "ok"

    def __str__(self) -> str:
        return f"{self.status:4} {self.subject}: {self.detail}"


class Source(Protocol[JobType]):
    """One kind of data to load. A DAG calls `plan_jobs` in its first task, and `run_job` in each mapped task."""

    job_type: type[JobType]

    def __init__(self, context: LoadContext) -> None: ...

    def plan_jobs(self, selected_names: Sequence[str] = ()) -> JobPlan[JobType]:
        """Return one job per item that has pending work, among `selected_names` if there are any."""

    def run_job(self, job: JobType) -> LoadResult:
        """Fetch and store the data of `job`, through the runner."""

    def run_checks(self) -> Iterator[CheckResult]:
        """Test access and every item's definition, without loading data."""

    def close(self) -> None:
        """Close the source's clients."""


def serialize_jobs(jobs: Sequence[Job]) -> list[str]:
    """Return each job as JSON text, which is cheap for Airflow to decode: every mapped task receives the whole list."""
    return [job.model_dump_json(exclude_defaults=True) for job in jobs]


def run_all_jobs(source: Source[JobType], selected_names: Sequence[str] = ()) -> Iterator[LoadResult | Problem]:
    """Plan and run the jobs in this process, as a DAG run would. Yield each job's result or error."""
    for job in source.plan_jobs(selected_names).jobs:
        try:
            yield source.run_job(job)
        except Problem as error:
            yield error


def run_check(subject: str, check: Callable[[], tuple[str, bool]]) -> CheckResult:
    """Call `check`, which returns its detail and whether that is a warning. Its error becomes a failed result."""
    try:
        with translate_import_errors():
            return CheckResult(subject, *check())
    except Problem as error:
        return CheckResult(subject, error)
