"""The fake Redshift server fails any test whose SQL violates a Redshift limit. These tests verify that detection."""

import re

import pytest

from sandbox.redshift.limits import FORBIDDEN_PATTERNS, LimitChecker
from tests.support import ROOT
from webfunnel.problems import Problem

VALID_COPY = "copy t from 's3://b/m' iam_role default manifest csv null as 'n'"
EXPECTED_VIOLATIONS = {
    "create table t (a text)": "256 bytes",
    "alter table t add column a varchar": "256 bytes",
    "create table t (a varchar(65536))": "at most 65,535",
    "create table t (a numeric)": "no decimals",
    "create table t (a numeric(39,2))": "38 digits",
    "create table t (a int primary key)": "not enforced",
    "create table t (a jsonb)": "no JSON",
    "create table t (a int[])": "no arrays",
    "create index i on t (a)": "no indexes",
    "create table t (a int check (a > 0))": "check constraints",
    "select * from (values (1)) as t": "VALUES",
    "select string_agg(a, ',') from t": "no such function",
    "begin; lock t; insert into t select 1 on conflict do nothing": "ON CONFLICT",
    "copy t from stdin": "from the client",
    "-- empty it\nTRUNCATE t": "commits",
    "alter table t add a int, add b int": "one column",
    "begin; alter table t alter column a type varchar(9)": "ALTER COLUMN",
    "begin isolation level read committed": "read committed",
    "with s as (select 1) merge into t using s on true": "MERGE",
    "select count(*) filter (where a) from t": "FILTER",
    "select first_value(a) over (order by b) from t": "frame",
    VALID_COPY.replace("manifest", ""): "manifest",
    VALID_COPY.replace("iam_role default", "access_key_id 'k'"): "IAM role",
    VALID_COPY.replace("null as 'n'", ""): "null marker",
    f"{VALID_COPY} truncatecolumns": "must not change",
    f"begin; lock t; {VALID_COPY}": "stops readers",
    "delete from t": "starts with LOCK",
    "begin; select 1; lock t; delete from t": "starts with LOCK",
}


def list_violations(script):
    checker = LimitChecker()
    return [limit for statement in script.split("; ") for limit in checker.find_violations(statement)]


@pytest.mark.parametrize(("script", "expected_message"), EXPECTED_VIOLATIONS.items())
def test_each_limit_violation_is_detected(script, expected_message):
    assert expected_message in " ".join(list_violations(script))


def test_every_limit_is_covered_and_quoted_text_violates_none():
    assert FORBIDDEN_PATTERNS.keys() <= {limit for script in EXPECTED_VIOLATIONS for limit in list_violations(script)}
    assert (
        list_violations(f"""{VALID_COPY}; create table "json" ("text" varchar(9)); select 'truncate [' -- unique""")
        == []
    )


def test_the_postgres_only_views_of_the_first_migration_are_rejected():
    views = dict(
        re.findall(r"create view (\w+) as(.*?);", (ROOT / "include/sql/migrations/0001_funnel.sql").read_text(), re.S)
    )
    assert list_violations(views["funnel_step_order"])
    assert list_violations(views["funnel_figures"])


def test_the_fake_server_rejects_a_violation_over_the_socket(publisher):
    with (
        publisher.open_sessions() as (_, cluster, _),
        pytest.raises(Problem, match="Not in Redshift: no such function"),
    ):
        cluster.execute("create temporary table t as select generate_series(1, 2)")
    assert publisher.fake_redshift.violations.pop()[0] == "no such function"
