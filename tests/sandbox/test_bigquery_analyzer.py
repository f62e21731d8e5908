import pyarrow as pa
import pytest

from sandbox.bigquery import AnalysisError, Analyzer
from sandbox.events import SCHEMA

TABLES = {"my-project.analytics_1.events": SCHEMA}


@pytest.fixture(scope="module")
def analyzer():
    with Analyzer() as analyzer:
        yield analyzer


@pytest.mark.parametrize("table", ["`my-project.analytics_1.events`", "`my-project`.`analytics_1`.`events`"])
def test_analyze_returns_column_names_and_types(analyzer, table):
    sql = f"""
        SELECT DATE_TRUNC(@day, WEEK(MONDAY)) AS week,
            ARRAY(SELECT AS STRUCT p.key, p.value.double_value AS number FROM UNNEST(event_params) AS p) AS params,
            (SELECT MIN_BY(p.key, p.value.int_value) FROM UNNEST(event_params) AS p) AS least
        FROM {table} QUALIFY ROW_NUMBER() OVER (PARTITION BY user_pseudo_id ORDER BY event_timestamp) = 1
    """
    assert analyzer.analyze(sql, TABLES, {"day": pa.date32()}) == {
        "week": "DATE",
        "params": "ARRAY<STRUCT<key STRING, number FLOAT64>>",
        "least": "STRING",
    }


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("event_date = 20250301", "No matching signature for operator ="),
        ("event_timestamp::STRING", "Syntax error"),
        ("event_name ILIKE 'a'", "Syntax error"),
        ("device.colour", "Field name colour does not exist"),
        ("event_name, COUNT(*)", "neither grouped nor aggregated"),
        ("CAST(1 AS INT32)", "Type not found"),
        ("1 AS n, n + 1", "Unrecognized name: n"),
        ("1 AS n, 2 AS n", "Duplicate column names"),
    ],
)
def test_analyze_rejects_sql_that_bigquery_rejects(analyzer, columns, message):
    with pytest.raises(AnalysisError, match=message):
        analyzer.analyze(f"SELECT {columns} FROM `my-project.analytics_1.events`", TABLES)
