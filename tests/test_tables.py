import pytest

from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.tables import Whole, read_table

CLEAN = "word,hits\ncafé,67\nmoon,0\n"


def read(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return read_table(tmp_path / "t.csv", ("word",), {"word": str, "hits": Whole})


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "\n" + CLEAN.upper().replace(",", " , ") + ",\n\n",
        CLEAN.replace("67", "6.7E+01").replace("é", "e\u0301"),
    ],
)
def test_a_table_as_a_spreadsheet_saves_it_reads_the_same(tmp_path, text):
    assert read(tmp_path, text) == [{"word": "café", "hits": 67}, {"word": "moon", "hits": 0}]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (CLEAN.replace("67", "NaN"), "line 2: hits is 'nan'"),
        (CLEAN.replace("67", "6,7"), "line 2: 3 cells for 2 columns"),
        (CLEAN + "Moon,1\n", "line 4: repeats an earlier word"),
        ("My scores\n" + CLEAN, "needs one column 'word', named on its first line"),
        ("word,hits\n", "no rows"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_line_and_the_cause(tmp_path, text, named):
    with pytest.raises(BadInput, match=named):
        read(tmp_path, text)
