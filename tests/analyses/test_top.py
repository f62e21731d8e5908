import gzip
from contextlib import nullcontext, suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.events import Event
from sandbox.export import write_shard
from tests.support import make_march_date
from webfunnel.analyses.keys import FUNCTIONS, compile_key_expression
from webfunnel.analyses.people import PeopleSource
from webfunnel.analyses.specs import Top
from webfunnel.engines.dialects import BIGQUERY, DUCKDB
from webfunnel.problems import Problem

EMAILS = ["a@Mail.example", "b@mail.example", "c@shop.example", "nobody", None]
DOMAIN = "lower(split_part(email, '@', 2))"
DOMAINS = ([("mail.example", 2), ("shop.example", 1)], "Users with no value: 2.")


def count_people(export, location, key=DOMAIN):
    with export.open_context() as context:
        result = PeopleSource(
            location, export.open_engine, lambda: nullcontext(context.db), export.directory
        ).count_top_values(Top(key))
    return [(row["value"], row["count"]) for row in result.rows], result.notes[0]


def test_every_function_gives_the_same_result_on_both_engines(export):
    export.write_source_table(
        "events_20260301", [Event(make_march_date(1), "ada", page="/Shop/tents", params={"price": 27.5})]
    )
    export.run_jobs()
    price = "safe_cast(`customEvent:price` as float64)"
    expected = {
        "upper(left(page_path, 3)) || right(pagePath, 2) || substr(trim(pagePath), 2, 2)": "/SHtsSh",
        "concat(split(pagePath, '/')[offset(1)], coalesce(split_part(pagePath, '/', 9), '-'))": "Shop-",
        r"regexp_extract(pagePath, r'/(\w+)$')": "tents",
        "regexp_replace(replace(pagePath, 'o', '0'), '[st]', '')": "/Sh0p/en",
        f"cast(floor({price} / 10) + ceil({price}) + round(abs(-{price})) + least(1, greatest(2, 3)) as int64)": "59",
        f"floor({price})": "27",
        r"if(eventName like r'%e\_v%' and eventName not like r'p\_%', 'yes', 'no')": "yes",
        "length(pagePath) + strpos(pagePath, 'p') + mod(7, 4)": "19",
        "if(starts_with(pagePath, '/S') and not ends_with(pagePath, 'x'), nullif(country, 'x'), 'it\\'s')": "Germany",
        "case when pagePath like '%tents' and regexp_contains(browser, 'C') then 'it\\'s' end": "it's",
    }
    with export.open_events() as events:
        assert {key: events.top(key)["value"][0].as_py() for key in expected} == expected
    assert [name for name in FUNCTIONS if not any(f"{name}(" in key for key in [*expected, DOMAIN])] == []


def test_rows_with_no_value_are_counted_separately(open_events):
    countries = ["Norway", "Norway", "Chile", None, None, "(not set)", ""]
    with open_events([Event(make_march_date(1), "ada", country=country) for country in countries]) as events:
        table = events.top("country", limit=1)
        assert events.top("country", count="users")["count"].to_pylist() == [1, 1]
    assert table.to_pylist() == [{"value": "Norway", "count": 2}]
    assert b"Events with no value: 4." in table.schema.metadata[b"notes"]


@pytest.mark.parametrize(
    "key",
    [
        "email; drop table people",
        "select email from people",
        "(select max(email) from people)",
        "email in (select 1)",
        "email in people",
        "email in unnest([1])",
        "read_text('notes.txt') || email",
        "getenv(email)",
        "my.function(email)",
        "count(email)",
        "lower(email) over ()",
        "email as other",
        "*",
        "@parameter || email",
        "'email'",
        "split(email, '@')",
        "greatest(" * 4 + "email" + ", 'a')" * 4,
        "lower(" * 9 + "email" + ")" * 9,
        "split_part(email, '@', -1)",
        "(" * 900 + "email" + ")" * 900,
        "email" + " || email" * 300,
        "",
    ],
)
def test_key_must_be_one_expression_of_allowed_functions(key):
    with pytest.raises(Problem):
        compile_key_expression(key, str, DUCKDB)


TOKENS = [
    *FUNCTIONS,
    *[
        "email",
        "(",
        ")",
        ",",
        "[",
        "]",
        "1",
        "'@'",
        "as",
        "int64",
        "||",
        "+",
        "in",
        "case",
        "when",
        "then",
        "end",
        "select",
        "from",
        ";",
        "--",
        ".",
        "*",
        "::",
        "null",
    ],
]


@given(st.lists(st.sampled_from(TOKENS), max_size=12).map(" ".join), st.sampled_from([DUCKDB, BIGQUERY]))
def test_any_key_raises_problem_or_compiles_without_a_subquery(text, dialect):
    with suppress(Problem):
        assert "select " not in compile_key_expression(text, lambda name: "field", dialect).lower()


def test_people_in_files(duckdb_export):
    directory = duckdb_export.directory
    (directory / "people.csv").write_text(
        "Customers\n\nId;E-Mail\n" + "".join(f"1;{email or ''}\n" for email in EMAILS)
    )
    pq.write_table(pa.table({"Email": EMAILS}), directory / "people.parquet")
    pq.write_table(pa.table({"user.email": EMAILS}), directory / "flat.parquet")
    assert count_people(duckdb_export, "flat.parquet", DOMAIN.replace("email", "user.email")) == DOMAINS
    write_shard(directory, "people", pa.table({"email": EMAILS, "id": range(5)}), "jsonl.gz")
    for name in ("people.csv", "people.parquet", "people.jsonl.gz"):
        assert count_people(duckdb_export, name) == DOMAINS
        with pytest.raises(Problem, match=r"(?i)(nearest are|It has) '?e-?mail"):
            count_people(duckdb_export, name, "emial")


def count_people_in_file(path, key):
    return {row["value"]: row["count"] for row in PeopleSource(str(path), None, None).count_top_values(Top(key)).rows}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", b'{"zip": 75001}\n{"zip": "75001"}\n{"zip": "03-04-2024"}\n{"other": {"zip": 1}}\n'),
        ("a.json", b'\xef\xbb\xbf[{"zip": 75001}, {"Zip": "75001"}, {"zip": "03-04-2024"}]'),
        ("title.csv", b"Zip\nid,zip\n1,75001\n2,75001\n3,03-04-2024\n"),
        ("padded_title.csv", b"Zip;\r\nid;zip\r\n1;75001\r\n;\r\n2; 75001\nid;zip\n3;03-04-2024"),
        ("comma.csv", b"zip,city;zip;note\nx;75001;\ny;75001;a,b\nz;03-04-2024;\n"),
        ("a.csv.gz", gzip.compress(b'"the\nid",zip\n"1\n",75001\n2,"75001"\n3,03-04-2024\n')),
        ("a.tsv", "id\tzip\né\t75001\n2\t75001\n3\t03-04-2024\n".encode("utf-16")),
    ],
)
def test_values_of_a_people_file_are_text(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert count_people_in_file(tmp_path / name, "zip") == {"75001": 2, "03-04-2024": 1}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"id,zip\n1,2\n3,4\nSmith, J,5\n", "a.csv is not valid CSV.*Smith, J,5.* under no heading"),
        ("a.csv", b"id,zip\n1,2\n3,4\nTotal\n", "Total.* has too few values"),
        ("a.csv", b'id,zip\n1,2\n3,"4\n5,6\n', "a.csv is not valid CSV"),
        ("a.csv", b"zip,ZIP\n1,2\n", "two columns for zip"),
        ("a.csv.gz", gzip.compress(b"zip\n1\n")[:-9], "a.csv.gz cannot be read"),
        ("a.jsonl", b'{"zip": 1}\n{"zip": \n', "a.jsonl is not valid JSON"),
        ("a.jsonl", b"1\n", "not a JSON object"),
    ],
)
def test_invalid_people_file_is_named_in_the_error(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(Problem, match=message):
        count_people_in_file(tmp_path / name, "zip")


def test_people_in_a_warehouse_table(duckdb_export):
    duckdb_export.execute_sql("create table people as select unnest(%s::text[]) as email", EMAILS)
    assert count_people(duckdb_export, f"{duckdb_export.schema}.people") == DOMAINS
    with pytest.raises(Problem, match="has no table"):
        count_people(duckdb_export, "public.people; select 1")


def test_people_in_a_bigquery_table(bigquery_export):
    bigquery_export.write_source_table("people", pa.table({"email": EMAILS}))
    assert count_people(bigquery_export, f"{bigquery_export.export_options['source']}.people") == DOMAINS


def test_users_export_counts_each_user_once_with_their_latest_values(export):
    def build_users_table(**plans):
        values = [{"string_value": plan, "user_property_name": "plan"} for plan in plans.values()]
        properties = [[{"key": "slot_01", "value": value}] if value["string_value"] else [] for value in values]
        return pa.table({"user_id": list(plans), "user_properties": properties})

    export.write_source_table("users_20260301", build_users_table(ada="free", bo="free", cy=None))
    export.write_source_table("users_20260302", build_users_table(ada="team", di="team"))
    assert count_people(export, "users", "customUser:plan") == ([("team", 2), ("free", 1)], "Users with no value: 1.")
