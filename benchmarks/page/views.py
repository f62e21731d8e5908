"""The measured views, each with a bare query for its rows and the text that its response must contain."""

from typing import NamedTuple


class View(NamedTuple):
    """One URL of the web UI."""

    path: str
    bare_query: str
    expected_rows_condition: str
    """A SQL condition that selects the rows of `bare_query` which the response must show."""
    expected_text_template: str
    """The text of one such row in the response."""


DAILY_QUERY = "select * from funnel_step_visitors where date between current_date - 30 and current_date - 3"
PERIOD_QUERY = "select * from funnel_step_period_visitors where period = '{}' and period_start > current_date - {}"
WEEKLY_QUERY, MONTHLY_QUERY = PERIOD_QUERY.format("week", 27 * 7), PERIOD_QUERY.format("month", 13 * 31)
CAMPAIGN_QUERY = "select * from funnel_campaign_daily where date between current_date - 32 and current_date - 3"
LOAD_STATE_QUERY = "select date, count(*) from load_ledger where date > current_date - 364 group by date"
VISITORS_HTML = "<b>{visitors:,}</b>"

VIEWS = [
    View("/", DAILY_QUERY, "date = current_date - 3", VISITORS_HTML),
    View("/?period=week", WEEKLY_QUERY, "not provisional and through > current_date - 10", VISITORS_HTML),
    View("/?period=month&date={yesterday}", MONTHLY_QUERY, "through = current_date - 1", VISITORS_HTML),
    View("/funnel.csv", DAILY_QUERY, "true", "{date},{funnel_step_id},Step {funnel_step_id},{visitors},"),
    View("/behaviour?analysis=funnel", "select * from analysis_funnels", "entry_date is null", "{users:,}"),
    View("/behaviour?analysis=segment", "select * from analysis_segments", "value = 'Country 1'", "{users}"),
    View("/behaviour?analysis=flows", "select * from analysis_flows", "cardinality(steps) = 2", "<b>{users:,}</b>"),
    View("/behaviour?analysis=top", "select * from analysis_top_values where rank <= 50", "true", "<b>{count:,}</b>"),
    View("/cost", CAMPAIGN_QUERY, "true", "{campaign_name} <small>"),
    View("/steps", "select * from funnel_steps", "true", "<code>{ga_filter}</code>"),
    View("/steps/1", "select * from funnel_steps where funnel_step_id = 1", "true", "{ga_filter}</textarea>"),
    View("/health", LOAD_STATE_QUERY, "true", "{date}: loaded"),
]
