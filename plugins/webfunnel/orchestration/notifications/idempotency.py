"""Record which runs have passed their report to a channel, so that no retry or callback sends a second one.

The record is an Airflow Variable, because a retry deletes its task's XComs and the warehouse may be down.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from smtplib import SMTPException, SMTPServerDisconnected

from airflow.sdk import Context, Variable

from webfunnel.problems import Problem, RetryableError

MAX_RECORDED_RUNS = 50


class UnconfirmedDeliveryError(RetryableError):
    """The channel may have received the report. The retry therefore serves only the other channels."""


class IdempotencyGuard:
    """Allows one delivery attempt per run and channel, unless the channel rejects it."""

    def __init__(self, context: Context, key_suffix: str) -> None:
        run = context["dag_run"]
        self._dag_id = run.dag_id
        self._variable_key = f"webfunnel_{run.dag_id}_sent{key_suffix}"
        # A run that is cleared, or deleted and recreated, gets its own report.
        self._run_key = f"{run.run_id} {run.start_date and run.start_date.timestamp()} {run.clear_number}"

    @property
    def is_sent(self) -> bool:
        return self._read_attempts().get(self._run_key, False)

    @contextmanager
    def record_attempt(self, receiver: str) -> Iterator[None]:
        """Record the attempt before the block: a task that is killed inside it cannot know if the report was sent."""
        attempts = self._read_attempts()
        if self._run_key in attempts:
            raise Problem(
                f"{receiver} was given this run's report, but did not confirm it in time.",
                f"The report is not sent again. The next one of {self._dag_id} includes its summary.",
            )
        self._write_attempts(attempts | {self._run_key: False})
        try:
            yield
        except (SMTPServerDisconnected, UnconfirmedDeliveryError):
            raise
        except (SMTPException, Problem):
            self._write_attempts(attempts)  # the channel rejected it, so a retry is safe
            raise
        self._write_attempts(attempts | {self._run_key: True})

    def _read_attempts(self) -> dict[str, bool]:
        """Return whether the channel confirmed each run's report, oldest run first."""
        return dict(Variable.get(self._variable_key, default=[], deserialize_json=True))

    def _write_attempts(self, attempts: dict[str, bool]) -> None:
        Variable.set(self._variable_key, list(attempts.items())[-MAX_RECORDED_RUNS:], serialize_json=True)
