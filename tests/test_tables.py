import gzip

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter

from glmsim.errors import InputError
from glmsim.tables.files import Reading
from glmsim.tables.select import load_columns
from glmsim.tables.write import write_csv

CLEAN = "y,x,g\n0.5,1200,a\n1.25,-3,b\n2,4.5,a\n"


def load(folder, text, **options):
    path = folder / "data.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_columns(path, ["y", "x", "g"], **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("1200", '"1,200"'),
        CLEAN.replace(",", " , ").replace("y", "Y"),
        CLEAN.replace("\n", ",,\n\n,,,,\n"),
        "Survey of y x g\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        '"","y","x","g"\n"1",0.5,1200,"a"\n"2",1.25,-3,"b"\n"3",2,4.5,"a"\n',
        '"y" "x" "g"\n"1" 0.5 1.2e+03 "a"\n"2" 1.25 -3 "b"\n"3" 2 4.5 "a"\n',
        CLEAN + "NA,1,a\n3,,b\n4,5,NA\n",
        CLEAN + "?,1,a\n3,#NULL!,b\n4,5,.\n5,.a,b\n6,7,?\n",
        CLEAN.replace(",", "\t").encode("utf-16"),
        gzip.compress(CLEAN.encode()),
        'y,x,g\n0.5%,"$1,200.00",a\n1.25%,-$3,b\n2%,$4.50,a\n',
        "y,x,g\n0.5,USD 1200,a\n1.25,USD -3,b\n2,USD 4.5,a\n",
        "y,x,g,mark\n0.5,1200,a,good\n1.25,-3,b,poor\n2,4.5,a,average\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    table = load(tmp_path, text).table
    expected = {"y": [0.5, 1.25, 2], "x": [1200, -3, 4.5], "g": ["a", "b", "a"]}
    assert {name: values.tolist() for name, values in table.items()} == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("4.5", "4,5"), "line 4: 4 values under 3 headings"),
        (CLEAN.replace("0.5", "0,5"), "line 2: 4 values under 3 headings"),
        (CLEAN.replace("-3", "n.d."), "line 3, column 'x': 'n.d.' is not a plain number"),
        ("y,x,g\n1,5%,a\n2,0.07,b\n3,9,a\n", "line 2, column 'x'"),
        ("y,x,g\n" + "".join(f"{i},{i} kg,g{i}\n" for i in range(9)), "'0 kg' has a unit"),
        *(
            (f"y,x,g\n1,{day},a\n2,{day.replace('5', '6')},b\n", "line 2, .* is a date")
            for day in ("05-Jan-20", "05Jan2020", "2020-01-05", "5/1/2020", "2020-01-05 12:00:00")
        ),
        ("y,x,g,id\n1,2,a,p\n2,3,b,q\n6,4,a,r\n3,3,a,Average\n", "line 5: 'Average' marks"),
        ("y;x;g\n1;1,200;a\n2;3,400;b\n", "decimal or thousands"),
        (CLEAN.replace("x", "xx"), "did you mean 'xx'"),
        (CLEAN.replace("4.5,a", "4.5,A"), "looks like"),
        (CLEAN.replace("4.5,a", "4.5,a."), "looks like"),
        (CLEAN.replace(",b", ",a"), "every row has 'a'"),
        (CLEAN + "3.75,1201.5,Total\n", "summary row"),
        (CLEAN.replace("-3", "1e999"), "infinite on line 3"),
        ("y,x,g,x\n1,2,a,3\n", "2 columns are called 'x'"),
        ("", "is empty"),
        (
            'y,x,g,note\n1,2,a,ok\n2,3,b,"about\n3,5,a,ok\n4,4,b,ok\n',
            "line 3: a quote is left open",
        ),
        (CLEAN + "1.25,400,Mean\n0.7,690,SD\n", "line 5: 'Mean' marks a summary row"),
        ("y;x;g;item\n1;1,250;a;1.1\n2;3,400;b;1.2\n", "decimal or thousands"),
        (
            "y,x,g\n" + "".join(f"{i},{i if i < 7 else 'ND'},g{i}\n" for i in range(20)),
            "'ND' is not",
        ),
        ("y,x,g\n", "no row"),
    ],
)
def test_doubtful_files_get_a_message(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


def test_other_columns_and_odd_labels_mislead_nothing(tmp_path):
    text = 'y,x,g,choices\n1.234,1,none,"1,2"\n2.718,2,10,"2,3"\n3.142,3,20,1\n'
    table = load(tmp_path, text, categorical=["g"]).table
    assert (table["y"].tolist(), table["g"].tolist()) == (
        [1.234, 2.718, 3.142],
        ["none", "10", "20"],
    )


def test_the_decimal_mark_can_be_stated(tmp_path):
    text = "y;x;g\n1;1,200;a\n2;3,400;b\n"
    assert load(tmp_path, text, reading=Reading(",")).table["x"].tolist() == [1.2, 3.4]
    assert load(tmp_path, text, reading=Reading(".")).table["x"].tolist() == [1200, 3400]


def test_parquet_rows_with_gaps_are_dropped_and_counted(tmp_path):
    frame = pl.DataFrame(
        {"y": [1, 2, None, 4], "x": [1, np.nan, 3, 4.0], "g": [True, False, True, False]},
        strict=False,
    )
    frame.write_parquet(tmp_path / "data.parquet")
    loaded = load_columns(tmp_path / "data.parquet", ["y", "x", "g"])
    assert loaded.table["y"].tolist() == [1, 4]
    assert {name: rows.tolist() for name, rows in loaded.dropped.items()} == {"y": [3], "x": [2]}


def test_written_text_is_no_spreadsheet_formula(tmp_path):
    write_csv(
        pl.DataFrame({"=a": ["=1+1", "@x", "-0.5", "b"], "n": [-1, 2, 3, 4]}), tmp_path / "out.csv"
    )
    assert (tmp_path / "out.csv").read_text() == "'=a,n\n'=1+1,-1\n'@x,2\n-0.5,3\nb,4\n"


@pytest.mark.parametrize("labels", [["18-24", "25-34", "35+"], ["placebo", "10 mg", "20 mg"]])
def test_labels_with_digits_are_categories(tmp_path, labels):
    text = "y,x,g\n" + "".join(f"{at},{at},{label}\n" for at, label in enumerate(labels))
    assert load(tmp_path, text).table["g"].tolist() == labels


@pytest.mark.parametrize("encoding", ["cp1252", "utf_8", "utf_16", "cp1251"])
def test_the_encoding_is_found_or_stated(tmp_path, encoding):
    label, stated = ("Москва", encoding) if encoding == "cp1251" else ("Zürich é", None)
    loaded = load(
        tmp_path, CLEAN.replace("b", label).encode(encoding), reading=Reading(encoding=stated)
    )
    assert (loaded.table["g"][1], encoding in loaded.note) == (label, True)


def test_other_codes_for_missing(tmp_path):
    loaded = load(
        tmp_path, CLEAN + "3,-99.0,a\n4,5,Unknown\n", reading=Reading(missing=["-99", "unknown"])
    )
    assert {name: lines.tolist() for name, lines in loaded.dropped.items()} == {"x": [5], "g": [6]}


def test_a_workbook(tmp_path):
    def write(*full):
        with xlsxwriter.Workbook(tmp_path / "data.xlsx") as book:
            book.add_worksheet("Notes").write(0, 0, "y is the outcome")
            for sheet in map(book.add_worksheet, full):
                sheet.write(0, 0, "A title")
                for at, row in enumerate(
                    [["y", "x", "g"], [0.5, 1.234, "a"], [1, None, "b"], [2, 3, "b"]], 2
                ):
                    sheet.write_row(at, 1, row)

    write("Data")
    loaded = load_columns(tmp_path / "data.xlsx", ["y", "x", "g"])
    assert (loaded.table["x"].tolist(), loaded.positions.tolist()) == ([1.234, 3], [4, 6])
    assert "sheet 'Data'" in loaded.note
    write("2025", "2026")
    with pytest.raises(InputError, match="2025, 2026 all have"):
        load_columns(tmp_path / "data.xlsx", ["y", "x"])
    assert "2026" in load_columns(tmp_path / "data.xlsx", ["y"], reading=Reading(sheet="2026")).note


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_stata_and_spss_keep_their_labels_order(tmp_path, suffix):
    frame, path = (
        pd.DataFrame({"y": [1.5, 2, None, 4], "g": [2, 1, 1, 2]}),
        tmp_path / f"d.{suffix}",
    )
    getattr(pyreadstat, f"write_{suffix}")(
        frame, path, variable_value_labels={"g": {1: "placebo", 2: "drug"}}
    )
    loaded = load_columns(path, ["y", "g"])
    assert (loaded.table["g"].tolist(), loaded.levels) == (
        ["drug", "placebo", "drug"],
        {"g": ["placebo", "drug"]},
    )
    path.write_bytes(b"not that")
    with pytest.raises(InputError, match="cannot be read"):
        load_columns(path, ["y", "g"])


def test_a_pandas_frame_as_people_have_it():
    frame = pd.DataFrame(
        {"y": [1, 2, 3.0], "odd": [1, "a", {}], "n": pd.array([1, None, 3], "Int64")}
    )
    loaded = load_columns(frame.assign(g=pd.cut([15, 7, 9], [5, 10, 20])), ["y", "g", "n"])
    assert (loaded.levels["g"], loaded.positions.tolist()) == (["(5, 10]", "(10, 20]"], [1, 3])
