"""The manual's examples are run or validated, and its links resolve."""

import re
import shlex
from datetime import UTC, datetime, timedelta
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
import yaml
from markdown_it import MarkdownIt

from docs import generate
from sandbox.ads import Account, FakeAdsServer
from sandbox.events import Event, make_events
from sandbox.export import write_shard
from tests.ads.support import CUSTOMER_ID, generate_spend
from tests.cli.conftest import configure, webfunnel  # noqa: F401
from tests.support import ROOT, make_march_date
from tests.test_settings import list_library_errors, list_schema_errors
from webfunnel.cli.app import app
from webfunnel.filters import FieldCatalog, read_filter

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
VISIT = [
    Event(make_march_date(1), "ada", name)
    for name in ("session_start", "page_view", "view_item", "add_to_cart", "purchase")
]
# A command that names a table, a file or an absolute path of the reader's is parsed but not run.
READER_INPUT_ARGUMENT = re.compile(r"--(table|figures|people)$|[/~]")
WAREHOUSE_TABLE = re.compile(r"(from|into) webfunnel\.")


@cache
def parse_tokens(page):
    blocks = MarkdownIt().enable("table").parse((ROOT / page).read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def list_code_blocks(page, language):
    return [token.content for token in parse_tokens(page) if token.type == "fence" and token.info == language]


def list_examples(language):
    examples = [
        (page, number, text) for page in PAGES for number, text in enumerate(list_code_blocks(page, language), 1)
    ]
    assert examples
    return [pytest.param(text, id=f"{page}-{number}") for page, number, text in examples]


def list_commands(page):
    lines = "".join(list_code_blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("webfunnel ")]


def parse_command(arguments, requires_arguments=True):
    """Parse `arguments` as the command does, without running it."""
    command, context = app, None
    while arguments and hasattr(command, "get_command"):
        context = command.context_class(command, parent=context)
        _, command, arguments = command.resolve_command(context, arguments)
    if requires_arguments:
        command.make_context("webfunnel", list(arguments), parent=context)
    else:  # a mention in a sentence may leave out arguments
        valid_options = {"--help", *(name for param in command.params for name in (*param.opts, *param.secondary_opts))}
        assert {word for word in arguments if word.startswith("--")} <= valid_options


@pytest.fixture
def export_files(tmp_path, monkeypatch):
    """The directory that the examples call `export`."""
    (tmp_path / "export").mkdir()
    write_shard(tmp_path / "export", "events_20260301", make_events(VISIT))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "export"


@pytest.mark.parametrize("text", list_examples("yaml"))
def test_yaml_is_valid_settings_or_a_valid_filter(text, tmp_path):
    values = yaml.load(text, yaml.BaseLoader)
    if values.keys() <= {"and", "or", "not"}:
        assert read_filter(values, FieldCatalog.load_standard())
        return
    text = text if "property_id" in values else f"property_id: 1\n{text}"
    (tmp_path / "example.yaml").write_text(text)
    assert (list_library_errors(tmp_path / "example.yaml"), list_schema_errors(text)) == ([], [])


@pytest.mark.parametrize("page", PAGES)
def test_commands_parse(page):
    for arguments in list_commands(page):
        parse_command(arguments)
    for token in parse_tokens(page):
        if token.type == "code_inline" and re.match(r"webfunnel [a-z]", token.content):
            parse_command(shlex.split(token.content)[1:], requires_arguments=False)


@pytest.mark.parametrize("line", ["chek", "steps ad x", "steps add", "show --all", "funnel a --from soon"])
def test_an_invalid_command_is_detected(line):
    with pytest.raises(Exception, match=r"No such|Missing|not a date"):
        parse_command(line.split())


@pytest.mark.parametrize("page", [page for page in PAGES if list_commands(page)])
def test_commands_run_with_the_settings_of_their_page(request, page, export_files, duckdb_export, monkeypatch):
    run, write_settings = map(request.getfixturevalue, ("webfunnel", "configure"))
    settings = {}
    for text in list_code_blocks(page, "yaml"):
        settings |= {key: value for key, value in yaml.load(text, yaml.BaseLoader).items() if key in ("reports", "ads")}
    duckdb_export.export_options["source"] = str(export_files)
    duckdb_export.run_jobs()
    today = datetime.now(UTC).date()
    write_settings(export=duckdb_export.export_options, history_start=str(today - timedelta(days=9)), **settings)
    with FakeAdsServer() as ads:
        for customer in (CUSTOMER_ID, "9876543210"):
            ads.add_account(Account(customer, generate_spend(today - timedelta(days=9), today)))
        monkeypatch.setenv("GOOGLE_ADS_EMULATOR_HOST", ads.host)
        for arguments in list_commands(page):
            if not any(map(READER_INPUT_ARGUMENT.match, arguments)):
                run(*arguments)


def test_the_example_source_loads_its_history_in_chunks_and_then_only_the_lookback(funnel):
    requested_ranges = []

    def fetch_rates(dates):
        requested_ranges.append(str(dates))
        return dict.fromkeys(dates, 1.1)

    [text] = list_code_blocks("docs/architecture.md", "python")
    exec(text, names := {"fetch_rates": fetch_rates})
    funnel.execute_sql("create table exchange_rates (date date primary key, rate float, loaded_at timestamptz)")
    funnel.source_type, funnel.options["history_start"] = names["RateSource"], "2025-12-01"
    assert [funnel.run_jobs()["rates"].rows_changed for _ in range(2)] == [107, 0]
    assert requested_ranges == ["2025-12-15 to 2026-03-17", "2025-12-01 to 2025-12-14", "2026-03-15 to 2026-03-17"]
    with funnel.open_source() as source:
        assert list(map(str, source.run_checks())) == ["ok   Rates: 1 rate"]


# The test above runs architecture.md's example, and tests/own_dags those of own-dags.md.
@pytest.mark.parametrize(
    "text", [example for example in list_examples("python") if not re.search("architecture|own-dags", example.id)]
)
def test_python_runs(text, export_files):
    exec(text, names := {})
    tables = [value for value in names.values() if hasattr(value, "num_rows")]
    assert tables or "@dag" in text
    assert all(table.num_rows for table in tables)


@pytest.mark.parametrize(
    "text", [example for example in list_examples("sql") if WAREHOUSE_TABLE.search(example.values[0])]
)
def test_sql_for_the_warehouse_runs(text, database):
    database.migrate()
    database.execute_sql(text.replace("webfunnel.", f"{database.schema}."))


def list_anchors(page):
    tokens = parse_tokens(page)
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    def is_resolvable(link):
        target = ((ROOT / page).parent / unquote(link.path)).resolve() if link.path else ROOT / page
        return target.exists() and (not link.fragment or link.fragment in list_anchors(target))

    links = [
        urlsplit(address) for token in parse_tokens(page) if (address := token.attrGet("href") or token.attrGet("src"))
    ]
    assert [link.geturl() for link in links if not link.scheme and not is_resolvable(link)] == []


def test_the_pages_that_the_settings_file_names_exist():
    named = set(re.findall(r"docs/\w+\.md", (ROOT / "include/webfunnel.yaml").read_text()))
    assert named
    assert named <= set(PAGES)


def test_the_troubleshooting_page_quotes_messages_that_exist():
    section = (ROOT / "docs/troubleshooting.md").read_text().partition("## By symptom")[0]
    messages = re.findall(r"(?m)^\| `(.+?)` \|", section)
    source = "".join(path.read_text() for path in ROOT.glob("plugins/webfunnel/**/*.py"))
    assert messages
    assert [message for message in messages if message not in source] == []


def test_the_command_reference_is_current():
    assert generate.PAGE.read_text() == generate.render_page(), "Run `make docs`."
