from tests.support import make_march_date
from webfunnel.publish.changes import read_pending_changes
from webfunnel.publish.relations import get_dag_id, read_catalog
from webfunnel.warehouse import migrate
from webfunnel.warehouse.db import open_warehouse, read_sql


def test_the_migration_keeps_redshifts_pending_changes_owner_and_version(database, monkeypatch):
    released_migrations = migrate.list_migrations()[:7]
    with monkeypatch.context() as patch:
        patch.setattr(migrate, "list_migrations", lambda: released_migrations)
        assert database.migrate()[-1] == "0007_redshift"
    table = "ads_campaign_daily"
    database.execute_sql(read_sql("publish/enable_change_tracking").format(table=table, name=f"'{table}'"))
    database.execute_sql(f"insert into redshift_tables values ('{table}', 'owner', 'version')")
    database.execute_sql("update redshift_due set days = '{2026-03-02,2026-03-01}'")
    database.migrate()
    with open_warehouse(database.connect, database.schema) as db:
        changes = read_pending_changes(db, "redshift", [table])[table]
        assert (changes.owner_id, changes.published_version) == ("owner", "version")
        assert changes.dates == [make_march_date(1), make_march_date(2)]
        assert read_pending_changes(db, "duckdb:a.duckdb/webfunnel", [table])[table].dates is None


def test_results_are_published_and_load_state_and_users_relations_are_not(database):
    database.migrate()
    database.execute_sql("create table mine (loaded_at timestamptz); create view my_steps as table funnel_steps")
    with open_warehouse(database.connect, database.schema) as db:
        catalog = read_catalog(db)
    names = [relation.name for relation in catalog.relations]
    assert {"funnel_steps", "ga4_other_rows", "ads_accounts", "analyses", "analysis_funnel_users"} < set(names)
    assert names.index("funnel_step_order") < names.index("funnel_figures") < names.index("funnel_daily")
    assert set(names).isdisjoint(["load_ledger", "export_days", "ga4_report_days", "ads_layouts", "mine", "my_steps"])
    assert list(map(get_dag_id, ["funnel_steps", "report_pages", "ads_accounts", "analyses"])) == [
        "web_funnel",
        "ga4_reports",
        "google_ads",
        "funnel_analyses",
    ]
