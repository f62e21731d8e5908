from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg
import pytest

from tests.support import ROOT, Database
from webfunnel.problems import Problem

MIGRATIONS_DIRECTORY = ROOT / "include/sql/migrations"
MIGRATIONS = sorted(path.stem for path in MIGRATIONS_DIRECTORY.glob("*.sql"))
# Alembic wrote the version table of warehouses up to this version.
ALEMBIC_VERSION = "0007_redshift"
ALEMBIC_VERSION_TABLE = """
    CREATE TABLE webfunnel_version (
        version_num VARCHAR(32) NOT NULL,
        CONSTRAINT webfunnel_version_pkc PRIMARY KEY (version_num)
    )
"""


def create_alembic_warehouse(database, version):
    """Create the schema as Alembic did at `version`, with one step and its count. Return the later migrations."""
    applied_count = MIGRATIONS.index(version) + 1
    database.execute_sql(f"create schema {database.schema}; {ALEMBIC_VERSION_TABLE}")
    for name in MIGRATIONS[:applied_count]:
        database.execute_sql((MIGRATIONS_DIRECTORY / f"{name}.sql").read_text(encoding="utf-8"))
    database.execute_sql("insert into webfunnel_version values (%s)", version)
    statement = "insert into funnel_step_visitors (date, funnel_step_id, visitors) values ('2026-03-01', %s, 7)"
    database.execute_sql(statement, database.add_step())
    return MIGRATIONS[applied_count:]


def describe_schema(database):
    """Return the columns and constraints of every table and view."""
    columns = """
        select table_name, column_name, data_type, character_maximum_length, is_nullable
        from information_schema.columns where table_schema = current_schema() order by 1, ordinal_position
    """
    constraints = """
        select conrelid::regclass::text, conname, pg_get_constraintdef(oid)
        from pg_constraint where connamespace = current_schema()::regnamespace order by 1, 2
    """
    return database.execute_sql(columns), database.execute_sql(constraints)


def test_only_one_of_several_concurrent_sessions_applies_the_migrations(database):
    with ThreadPoolExecutor(6) as pool:
        applied_migrations = list(pool.map(lambda _: database.migrate(), range(6)))
    assert sorted(applied_migrations) == [[]] * 5 + [MIGRATIONS]
    assert database.execute_sql("select version_num from webfunnel_version") == [(MIGRATIONS[-1],)]


def test_a_failed_migration_is_rolled_back(database):
    database.execute_sql(f"create schema {database.schema}; create table load_ledger (user_column text)")
    with pytest.raises(Problem, match="load_ledger"):
        database.migrate()
    assert database.execute_sql("select tablename from pg_tables where schemaname = %s", database.schema) == [
        ("load_ledger",)
    ]


def test_a_failed_upgrade_retains_the_previous_version(database):
    create_alembic_warehouse(database, "0005_ads")
    database.execute_sql("create table redshift_due (user_column text)")
    expected_schema = describe_schema(database)
    with pytest.raises(Problem, match="redshift_due"):
        database.migrate()
    assert describe_schema(database) == expected_schema
    assert database.execute_sql("table webfunnel_version") == [("0005_ads",)]


def test_a_warehouse_migrated_by_alembic_retains_its_rows_and_gets_only_later_migrations(database):
    later_migrations = create_alembic_warehouse(database, ALEMBIC_VERSION)
    # xmin changes if a row is rewritten.
    queries = [
        f"select xmin::text, jsonb_strip_nulls(to_jsonb(stored)) from {table} as stored"  # a new column is null
        for table in ("funnel_steps", "funnel_step_visitors")
    ]
    expected_rows = [database.execute_sql(query) for query in queries]
    assert database.migrate() == later_migrations
    assert [database.execute_sql(query) for query in queries] == expected_rows
    assert database.execute_sql("select visitors from funnel_daily") == [(7,)]
    assert database.execute_sql("table webfunnel_version") == [(MIGRATIONS[-1],)]
    assert database.migrate() == []


@pytest.mark.parametrize("version", ["0001_funnel", ALEMBIC_VERSION])
def test_an_upgraded_schema_equals_a_new_schema(database, warehouse_url, version):
    later_migrations = create_alembic_warehouse(database, version)
    assert database.migrate() == later_migrations
    new_database = Database(warehouse_url)
    new_database.migrate()
    assert describe_schema(database) == describe_schema(new_database)
    assert database.execute_sql("table webfunnel_version") == [(MIGRATIONS[-1],)]


def test_a_newer_schema_version_is_rejected(database):
    database.migrate()
    database.execute_sql("update webfunnel_version set version_num = '9999_future'")
    with pytest.raises(Problem, match=r"version 9999_future.*Upgrade webfunnel"):
        database.migrate()


def test_migrations_are_numbered_consecutively():
    assert [name[:5] for name in MIGRATIONS] == [f"{number:04}_" for number in range(1, len(MIGRATIONS) + 1)]


def test_schema_ownership_is_sufficient_and_a_missing_privilege_is_reported(database):
    role = database.schema
    database.execute_sql(f"create role {role} login password 'secret'")
    connect_as_admin, database.connect = database.connect, partial(database.connect, user=role, password="secret")
    with pytest.raises(Problem, match="make it that schema's owner"):
        database.migrate()
    with connect_as_admin() as connection:
        connection.execute(f"create schema {role} authorization {role}")
    assert database.migrate() == MIGRATIONS


def test_generated_step_ids_skip_explicit_ids(database):
    database.migrate()
    step_ids = [database.add_step(funnel_step_id=1), database.add_step(), database.add_step(funnel_step_id=40)]
    assert [*step_ids, database.add_step(funnel_step_id=7), database.add_step()] == [1, 2, 40, 7, 41]


def test_a_blank_step_name_is_rejected(database):
    database.migrate()
    with pytest.raises(psycopg.errors.CheckViolation, match="step_name_has_1_to_200_characters"):
        database.add_step("  ")


def test_an_upgrade_drops_load_claims(database):
    create_alembic_warehouse(database, ALEMBIC_VERSION)
    database.execute_sql("insert into load_claims values ('step', '1', '2026-03-01', 'backfill', now())")
    database.migrate()
    assert database.execute_sql("select to_regclass('load_claims')") == [(None,)]
