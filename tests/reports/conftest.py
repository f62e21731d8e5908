import pytest

from tests.support import SourceHarness
from webfunnel.reports.source import ReportSource


class Reports(SourceHarness):
    """`ga4_reports` on the warehouse, fake GA4 server, clock and settings of the `funnel` fixture."""

    source_type = ReportSource

    def __init__(self, funnel):
        self.funnel = funnel
        self.connect, self.schema = funnel.connect, funnel.schema
        self.clock, self.sleep_durations = funnel.clock, funnel.sleep_durations

    @property
    def options(self):
        return self.funnel.options

    def define(self, **report):
        self.options["reports"] = [{"name": "test"} | report]

    def run_single_job(self, **options):
        """Plan and run a run that has exactly one job, and return its result."""
        [result] = self.run_jobs(**options).values()
        return result

    def read_rows(self, columns, where="true", table="report_test"):
        return self.funnel.execute_sql(f"select {columns} from {table} where {where} order by row({columns})")

    def read_column_types(self):
        statement = "select column_name, data_type from information_schema.columns where table_schema = %s"
        return dict(self.funnel.execute_sql(f"{statement} and table_name = 'report_test'", self.schema))

    def list_requests(self):
        return [call.reports[0] for call in self.funnel.ga.calls if is_page_call(call)]

    def list_requested_ranges(self):
        return [
            (request.date_ranges[0].start_date, request.date_ranges[0].end_date) for request in self.list_requests()
        ]


def is_page_call(call):
    return call.method == "RunReport"


@pytest.fixture
def reports(funnel):
    return Reports(funnel)
