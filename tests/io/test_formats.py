"""Tables as people really save them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

import brjax
from brjax.io import output
from brjax.io.adam import Study
from brjax.io.cohort import read_trial
from brjax.io.tables import Reader, Table
from tests.trials import RELEASED, mixed_spec, mixed_trial, prepared

SPEC = brjax.Spec(**mixed_spec())
EUROPEAN = {"sep": ";", "decimal": ",", "index": False}


def clean():
    return mixed_trial(60).replace({"north": "Zürich"}).round(3)


def read(source):
    model, trial = read_trial(Study(SPEC, source, None).trial([]), SPEC, [])
    as_text = prepared(mixed_spec(), Reader(source, "", SPEC.columns(with_outcomes=True)))[1]
    np.testing.assert_array_equal(as_text.covariates, trial.covariates)
    parts = (trial.observations.design, *trial.observations.y, trial.observations.observed)
    return np.concatenate([x.ravel() for x in parts]), list(trial.ids), model.terms


def edited(change, **options):
    return lambda t, p: p.write_bytes(change(t.to_csv(**{"index": False} | options)).encode())


def with_notes(table, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["id is the patient"]}).to_excel(book, sheet_name="Notes")
        table.to_excel(book, sheet_name="Data", startrow=3, startcol=1, index=False)


FILES = {
    "a.parquet": lambda t, p: t.to_parquet(p),
    "a.csv.gz": lambda t, p: t.to_csv(p, index=False),
    "a.tsv.gz": lambda t, p: t.to_csv(p, sep="\t", index=False),
    "tabs.csv": lambda t, p: t.to_csv(p, sep="\t", index=False),
    "a.xlsx": with_notes,
    "a.xpt": lambda t, p: pyreadstat.write_xport(t, p, file_format_version=5),
    "excel.csv": lambda t, p: t.to_csv(p, index=False, encoding="utf-8-sig", lineterminator="\r\n"),
    "unicode.txt": lambda t, p: t.to_csv(p, sep="\t", encoding="utf-16", index=False),
    "windows.csv": lambda t, p: (
        t.round({"age": 3}).assign(extra=0.5).to_csv(p, encoding="cp1252", **EUROPEAN)
    ),
    "quoted commas.csv": lambda t, p: t.assign(extra=0.5).to_csv(p, decimal=",", index=False),
    "upper.csv": lambda t, p: t.rename(columns=str.upper).assign(ARM=t["arm"].str.title()).to_csv(p),
    "spelling.csv": lambda t, p: t.assign(
        site=t["site"].mask(t.index % 7 == 0, t["site"].str.upper())
    ).to_csv(p),
    "r.csv": lambda t, p: t.to_csv(p, na_rep="NA"),
    "sas.csv": lambda t, p: t.to_csv(p, na_rep="."),
    "flags.csv": lambda t, p: t.assign(rash=t["rash"].map({0: "no", 1: "Yes"}), died=t["died"] > 0).to_csv(p),
    "loose.csv": edited(lambda text: text.replace(",", " , ").replace("\n", "\n\n  \n") + ",,,,,,,,,,,\n"),
    "titled.csv": edited(lambda text: '"Study 12; listing, of\nall"\nsep=;\n\n' + text, **EUROPEAN),
    "trailing.csv": edited(lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1)),
}


@pytest.mark.parametrize("name", FILES)
def test_files_give_the_clean_result(name, tmp_path):
    FILES[name](clean(), tmp_path / name)
    (numbers, *labels), (expected, *known) = read(tmp_path / name), read(clean())
    np.testing.assert_allclose(numbers, expected, atol=1e-12)
    assert labels == known


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_polars_and_arrow_tables(convert):
    np.testing.assert_array_equal(read(convert(clean()))[0], read(clean())[0])


def numbers(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    table = Table(tmp_path / "a.csv")
    found = table.numbers("x")
    table.check()
    return found.tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x;y\n1.234;0,5\n12;1", [1234, 12]),
        ("x;y\n1.234;0.5\n12;1", [1.234, 12]),
        ("x,y\n1.234,a\n12,b", [1.234, 12]),
        ('x,y\n"1,234",0.5\n12,1', [1234, 12]),
        ('x,y\n"1,234.5",a\n\u22121e-2,b', [1234.5, -0.01]),
        ("x;y\n1.234,5;a\n1 234,5;b\n0,123;c", [1234.5, 1234.5, 0.123]),
    ],
)
def test_a_tables_other_numbers_settle_its_decimal_mark(text, expected, tmp_path):
    assert numbers(tmp_path, text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('x,y\n"1,234",a\n12,b', r"decimal mark is in doubt \(row 2: '1,234'\)"),
        ("x;y\n1.234;a\n12;b", "decimal mark is in doubt"),
        ('x,y\n1.234,"1,2"\n12,3', "decimal mark is in doubt"),
        ("Title\n\nx,y\n1,2\n\n  \n?,3", r"row 7: '\?'"),
        ("x,y\n1,2\n3,4\nSource: somewhere", "row 4 has 1 cells where the header has 2"),
        ("x,y\n1,2\n3,4\n5,6,7\n", "row 4 has 3 cells"),
        ("x,y\n0x10,1", "has text"),
        ("x,y\n", "has no rows"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(text, message, tmp_path):
    with pytest.raises(brjax.InputError, match=message):
        numbers(tmp_path, text)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.xlsx", "a.xpt", "a.sas7bdat", "a.parquet", "a.csv"])
def test_junk_is_refused(name, tmp_path):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(5000))
    with pytest.raises(brjax.InputError, match="cannot be read"):
        Table(tmp_path / name)


def test_two_sheets_that_fit_are_ambiguous(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for name in ("Old", "New"):
            clean().to_excel(book, sheet_name=name)
    with pytest.raises(brjax.InputError, match="'Old', 'New'"):
        read(tmp_path / "a.xlsx")


def test_a_folders_names_are_text_and_parts_have_a_fixed_size(tmp_path):
    pd.DataFrame({"x": range(7), "site": list("aabbb") + ["007"] * 2}).to_parquet(
        tmp_path / "all", partition_cols=["site"]
    )
    parts = list(Reader(tmp_path / "all", "", ()).frames(3))
    assert [list(part.index) for part in parts] == [[1, 2, 3], [4, 5, 6], [7]]
    assert pd.concat(parts).to_dict("list") == {"x": [5, 6, 0, 1, 2, 3, 4], "site": ["007", "007", *"aabbb"]}


@pytest.mark.parametrize(
    ("name", "ids"),
    [("a.xlsx", [1, 2, 3]), ("a.xlsx", [101, "A7", 103]), ("a.xpt", [10000000001.0, 10000000002.0, 7.0])],
)
def test_ids_stored_as_numbers_are_written_as_typed(name, ids, tmp_path):
    FILES[name](pd.DataFrame({"id": ids, "x": 1}), tmp_path / name)
    found = Table(tmp_path / name, expected=["id", "x"]).ids("id")
    output.csv(found.to_frame())(tmp_path / "out.csv")
    typed = [str(one).removesuffix(".0") for one in ids]
    assert list(pd.read_csv(tmp_path / "out.csv", dtype=str)["id"]) == typed == list(found.astype(str))
    pa.array(found)  # as `score` stores them


@pytest.mark.parametrize("numeric", [(), ["x"]])
@pytest.mark.parametrize("text", ['x,y\n1,a\n2,"b\n3,c\n4,d\n', 'y,x\na,1\n",2\nc,3\n",4\n'])
def test_a_stray_quote_swallows_no_rows(text, numeric, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(brjax.InputError, match=r"row 3 .* quotation mark"):
        Table(tmp_path / "a.csv", expected=["x"], numeric=numeric)
    (tmp_path / "a.csv").write_text('x,y\n1,a\n2,"b, then\nc, and d"\n3,c\n')
    assert Table(tmp_path / "a.csv", expected=["x"], numeric=numeric).numbers("x").tolist() == [1, 2, 3]


def test_a_binary_file_is_no_spec_and_no_text_table(tmp_path):
    (tmp_path / "fit").write_bytes(RELEASED.read_bytes())
    with pytest.raises(brjax.InputError, match="not valid TOML"):
        brjax.check(tmp_path / "fit")
    with pytest.raises(brjax.InputError, match="not a text file"):
        Table(tmp_path / "fit")
