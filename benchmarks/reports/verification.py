"""Compare a loaded table with the rows of the fake server."""

from benchmarks.load_environment import LoadEnvironment
from sandbox.stack import StackError


def verify_report_table(environment: LoadEnvironment, table: str) -> None:
    """Raise `StackError` unless `table` has the report's row count and sum of sessions."""
    expected = environment.row_count, int((environment.directory / "sessions.txt").read_text())
    actual = environment.warehouse.execute(f"select count(*), sum(sessions) from {table}").fetchone()
    if actual != expected:
        raise StackError(f"{table} has (rows, sessions) {actual}, expected {expected}")
