import gzip
import io
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from subcurve.io import delimited
from subcurve.io.tables import TableError, read_table

CLEAN = "name,a,b\n007,1.5,2.25\nZoë,-3.5,4\nc,0.5,7.75\n"
VALUES = [[1.5, 2.25], [-3.5, 4], [0.5, 7.75]]
IDS = ["007", "Zoë", "c"]
FRAME = pd.DataFrame(VALUES, pd.Index(IDS, name="name"), ["a", "b"])


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table"

    def read(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


def workbook(frame, **options):
    file = io.BytesIO()
    frame.to_excel(file, **options)
    return file.getvalue()


FORMS = {
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "old Mac": CLEAN.replace("\n", "\r"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "titles": "Report,,\nLatitude = 71.3\n\n" + CLEAN,
    "units": CLEAN.replace("b\n", "b\n,m,kg\n"),
    "empty rows": CLEAN.replace("\nc", "\n\n,,\n  \nc"),
    "footer": CLEAN + "Total,-1.5,14\nEND_DATA\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "Parquet": FRAME.to_parquet(),
    "xlsx": workbook(FRAME, startrow=2, startcol=1),
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")},
}


@pytest.mark.filterwarnings("ignore::UnicodeWarning")
@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_match_the_clean_file(read, form):
    table = read(FORMS[form])
    assert table.values.tolist() == VALUES
    assert table.feature_names == ("a", "b")
    assert table.ids["name"].tolist() == IDS


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.replace("\nc,0.5", "\n\nc,O.5"), {}, "line 5, column 'a': 'O.5'"),
        (CLEAN.replace("7.75", "inf"), {}, "line 4, column 'b': 'inf'"),
        (CLEAN.replace("7.75", "\x1b[2J"), {}, r"\\x1b"),
        (CLEAN.replace(",4\n", "\n"), {}, "Line 3 has 2 cells"),
        (CLEAN.replace(",7.75", ""), {}, "Line 4 has 2 cells"),
        ('a,b,c\n1.5,2,x\n3.5,4,"y\n5.5,6,z\n7.5,8,w\n', {}, "quote opened on line 3"),
        ("a;b\n1,234;5\n2,345;6\n", {}, "--decimal"),
        ("0,1\n0.5,0.25\n0.75,0.1\n", {}, "--header"),
        (CLEAN, {"ignore": ["nmae"]}, "Did you mean 'name'"),
        (CLEAN, {"columns": ["a", "y", "z"]}, "'y', 'z'"),
        ("", {}, "empty"),
        (gzip.compress(CLEAN.encode())[:-9], {}, "gzip"),
        (gzip.compress(bytes(2**20)) * 70, {}, "limit"),
    ],
    ids=lambda value: "file" if isinstance(value, bytes) else None,
)
def test_errors_name_the_cause(read, content, options, message):
    with pytest.raises(TableError, match=message):
        read(content, **options)


def test_workbook_with_a_far_cell_is_refused(read):
    with pytest.raises(TableError, match="limit"):
        read(workbook(FRAME, startrow=1_000_000, startcol=16_000))


@pytest.mark.parametrize(
    ("blanks", "complete", "values"),
    [
        ("missing", [False, True, True], [[-3.5, 4], [0.5, np.nan]]),
        ("zero", [True, True, True], [[0, 0], [-3.5, 4], [0.5, 0]]),
        ("drop", [False, True, False], [[-3.5, 4]]),
    ],
)
def test_rows_with_missing_values_keep_their_ids(read, blanks, complete, values):
    gappy = CLEAN.replace("1.5,2.25", "NA,").replace("7.75", "-999.0")
    table = read(gappy, missing=["-999"], blanks=blanks)
    assert (table.complete.tolist(), table.ids["name"].tolist()) == (complete, IDS)
    np.testing.assert_array_equal(table.values, values)
    assert f"{len(values)} of 3 rows" in table.summary()


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("k", np.arange(40) + 1),
        ("k", np.random.default_rng(0).permutation(40)),
        ("k", np.delete(np.arange(43), [3, 9, 20])),
        ("sample_id", np.arange(40) ** 3),
    ],
)
def test_row_numbers_are_ids_unless_included(read, name, numbers):
    text = pd.DataFrame({"a": np.sin(np.arange(40)), name: numbers}).to_csv(index=False)
    assert read(text).feature_names == ("a",)
    assert "--include" in read(text).summary()
    assert read(text, include=[name]).feature_names == ("a", name)


def test_labels_that_repeat_are_not_numbers_with_units(read):
    stages = ["32 TE", "64 TE", "64 PE", "8C"] * 4
    assert read("stage,a\n" + "".join(f"{stage},1.5\n" for stage in stages)).ids["stage"].tolist() == stages
    with pytest.raises(TableError, match="'0 mg' is not a finite number"):
        read("dose,a\n" + "".join(f"{dose} mg,1.5\n" for dose in range(16)))


def test_columns_and_keep(read):
    assert read(CLEAN, columns=["b", "a"]).values.tolist() == [row[::-1] for row in VALUES]
    table = read(CLEAN, keep=["a", "name"])
    assert table.feature_names == ("b",)
    assert {name: kept.tolist() for name, kept in table.kept.items()} == {"name": IDS, "a": [1.5, -3.5, 0.5]}


def test_a_table_of_many_tiles_and_blocks(read):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40_000, 2)), columns=["a", "b"])
    frame.loc[20_000, "b"] = np.nan
    table = read(frame.rename("r{}".format).to_csv().replace("\nr30000,", '\n , ,\n"r30000",'))
    np.testing.assert_array_equal(table.values, frame)
    assert table.ids["id"].tolist() == [f"r{row}" for row in frame.index]


def test_samples_in_columns(read):
    table = read(FRAME.T.to_csv(), transpose=True)
    assert (table.values.tolist(), table.ids["id"].tolist()) == (VALUES, IDS)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert read_table("-").values.tolist() == VALUES


def test_npy_is_mapped_and_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    assert isinstance(read_table(tmp_path / "a.npy").values, np.memmap)
    np.save(tmp_path / "b.npy", np.array([{}]))
    with pytest.raises(TableError, match="npy"):
        read_table(tmp_path / "b.npy")


def test_h5ad(tmp_path):
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame({"kind": pd.Categorical(list("uvu")), "day": [1, 2, 2]}, IDS)
    matrix = scipy.sparse.csc_matrix([*VALUES[:2], [np.nan, 1]])
    anndata.AnnData(matrix, obs, obsm={"X_pca": np.eye(3)}).write_h5ad(tmp_path / "a.h5ad")
    table = read_table(tmp_path / "a.h5ad", keep=["kind", "day"], blanks="drop")
    assert table.values.toarray().tolist() == VALUES[:2]
    assert table.ids["obs_names"].tolist() == IDS
    assert [kept.tolist() for kept in table.kept.values()] == [["u", "v"], [1, 2]]
    assert read_table(tmp_path / "a.h5ad", blanks="zero").values.toarray().tolist() == [*VALUES[:2], [0, 1]]
    assert read_table(tmp_path / "a.h5ad", use_rep="X_pca").values.tolist() == np.eye(3).tolist()


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    seed=st.integers(0, 1000),
    shape=st.tuples(st.integers(6, 30), st.integers(2, 6)),
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", " .", " ,"]),
    title=st.sampled_from(["", "Run of 3 May\n\n", "# made by a logger\n"]),
    header=st.booleans(),
    index=st.booleans(),
)
def test_any_dialect_gives_the_same_numbers(read, seed, shape, marks, title, header, index):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=shape)).add_prefix("x")
    text = frame.to_csv(sep=marks[0], decimal=marks[1], header=header, index=index)
    np.testing.assert_array_equal(read(title + text).values, frame)


def test_a_text_row_annotates_transposed_samples(read):
    table = read("gene,s1,s2,s3\nkind,u,v,u\ng1,1.5,2,3\ng2,4,0.5,1\n", transpose=True, keep=["kind"])
    assert table.kept["kind"].tolist() == ["u", "v", "u"]


@pytest.mark.parametrize("setting", ["_SCAN", "_WIDE_OFFSETS"])
def test_the_size_of_a_file_does_not_change_how_it_is_cut(read, monkeypatch, setting):
    monkeypatch.setattr(delimited, setting, 5)
    table = read(CLEAN)
    assert (table.values.tolist(), table.ids["name"].tolist()) == (VALUES, IDS)


def test_a_line_is_empty_only_if_all_of_it_is_padding(read):
    table = read('name,a,b\n,1.5,2.25\n,,\n\u3000,"",\n\u00a0é,-3.5,4\n \n"c",0.5,7.75\n')
    assert (table.values.tolist(), table.ids["name"].tolist(), len(table.complete)) == (VALUES, ["", "é", "c"], 3)


def test_too_many_lines_are_refused(read, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_ROWS", 4)
    assert read(CLEAN).values.tolist() == VALUES
    with pytest.raises(TableError, match="more than 4 lines"):
        read(CLEAN + "d,1,2\n")
