import pytest

from webfunnel.problems import Problem
from webfunnel.tabular.csv_files import read_csv_rows

COLUMNS = {"name": "name", "gafilter": "ga_filter"}


@pytest.fixture
def read_rows(tmp_path):
    def write_and_read(text, encoding="utf-8"):
        path = tmp_path / "steps.csv"
        path.write_bytes(text.encode(encoding))
        return read_csv_rows(path, COLUMNS, required=("name", "ga_filter"))

    return write_and_read


def format_steps(names):
    return "name,ga_filter\r\n" + "".join(f"{name},eventName==purchase\r\n" for name in names)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["Käufer", "Größe wählen"]),
        ("cp1252", ["Panier validé", "Paiement réussi", "Commande créée"]),
        ("cp1252", ["Step \u2013 one", "Men\u2019s"]),
        ("cp1250", ["Přidáno do košíku"]),
        ("cp1250", ["Zamówienie złożone", "Płatność"]),
        ("cp932", ["カートに追加", "購入"]),
        ("utf-16", ["Café", "Płatność", "購入"]),
        ("utf-16-le", ["Café"]),
        ("utf-8", ["ł"]),
        ("utf-8", ["a+AGE-c"]),
    ],
)
def test_encoding_is_detected(read_rows, encoding, names):
    assert [row.cells["name"] for row in read_rows(format_steps(names), encoding)] == names


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("cp1250", "Coş"), ("cp932", "登録"), ("cp932", "完了"), ("gbk", "购买"), ("mac_roman", "Café")],
)
def test_ambiguous_encoding_is_rejected(read_rows, encoding, name):
    with pytest.raises(Problem, match=r'encoding is ambiguous: \S+ or \S+ Save it as "CSV UTF-8"'):
        read_rows(format_steps([name]), encoding)


def test_utf8_is_detected_after_a_long_ascii_prefix(read_rows):
    assert read_rows(format_steps(["Step"] * 20_000 + ["Café"]))[-1].cells["name"] == "Café"


@pytest.mark.parametrize(
    ("text", "line_number"),
    [
        (",name,ga_filter\n0,Cart,a==1\n1,,\n", 2),
        ('name,"GA\r\nfilter"\r\nCart,a==1\r\n', 3),
        ('Title\n"Notes\n(optional)";name;ga_filter\n;Cart;a==1\n', 4),
        ('"Our" funnel\rname,ga_filter\rCart,a==1', 3),
    ],
)
def test_header_layout_does_not_change_the_rows(read_rows, text, line_number):
    assert [(row.number, row.cells) for row in read_rows(text)] == [
        (line_number, {"name": "Cart", "ga_filter": "a==1"})
    ]


def test_value_in_an_unnamed_column_after_a_heading_is_rejected(read_rows):
    with pytest.raises(Problem, match="line 2 has a value under no heading"):
        read_rows(",name,ga_filter,,notes\n0,Cart,a==1,b==2,\n")


def test_empty_file_has_no_header(read_rows):
    with pytest.raises(Problem, match="no header line"):
        read_rows("")


def test_invalid_byte_after_a_byte_order_mark_is_rejected(read_rows):
    with pytest.raises(Problem, match="CSV UTF-8"):
        read_rows("\xef\xbb\xbf" + format_steps(["Café"]), "latin-1")
