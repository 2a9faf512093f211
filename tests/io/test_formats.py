"""Typed formats, compression and encodings, and that each remedy in a message works."""

import bz2
import decimal
import gzip
import io
import lzma
import re
import shlex
import subprocess
import sys
import tarfile
import tracemalloc
import zipfile

import anndata
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.io
import xlwt
import zarr
from scipy import sparse
from support import arc

from subcurve.cli import main
from subcurve.cli.inputs import read_input
from subcurve.cli.parser import build_parser
from subcurve.io.tables import TableError, read_table

VALUES = [[1.001, 2.25], [-3.5, 4], [0.5, 7.75]]
IDS = ["007", "Zoë", "c"]
FRAME = pd.DataFrame(VALUES, columns=["a", "b"]).assign(name=IDS)[["name", "a", "b"]]
CLEAN = FRAME.to_csv(index=False).encode()
X, T = arc(80)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(content, path="table"):
    with open(path, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return path


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def write_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for (row, column), cell in np.ndenumerate(np.vstack([FRAME.columns, FRAME.to_numpy()])):
        sheet.write(row, column, cell)
    book.save(path)


def write_parts(path):
    for index, part in enumerate([FRAME[:2], FRAME[2:]]):
        pyarrow.parquet.write_to_dataset(
            pa.Table.from_pandas(part, preserve_index=False), path, basename_template=f"{index}-{{i}}.parquet"
        )


def read_with(remedy):
    return read_input(build_parser().parse_args(["fit", "table", *shlex.split(remedy)]))


def fit(capsys, line):
    assert main(["fit", *shlex.split(line)]) == 0
    out, err = capsys.readouterr()
    return pd.read_csv(io.StringIO(out)), err


TYPED = {
    "a.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "a.ods": lambda path: FRAME.to_excel(path, index=False),
    "a.xls": write_xls,
    "a.parquet": FRAME.to_parquet,
    "a.feather": FRAME.to_feather,
    "polars.arrow": pl.from_pandas(FRAME).write_ipc,
    "folder": write_parts,
}
PACKERS = {
    "bzip2": bz2.compress,
    "fast bzip2": lambda data: bz2.compress(data, 1),
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": lambda data: zipped({"data/": "", "data/a": data, "__MACOSX/data/._a": "x"}),
}


@pytest.mark.parametrize("mark", [None, ","])
@pytest.mark.parametrize("name", TYPED)
def test_typed_numbers_are_not_parsed(name, mark):
    TYPED[name](name)
    table = read_table(name, decimal=mark)
    assert (table.values.tolist(), table.feature_names, table.ids["name"].tolist()) == (VALUES, ("a", "b"), IDS)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_typed_numbers_beside_text_and_transposed(name):
    frame = pd.DataFrame({"gene": ["g", "h"], "s": [1.001, 2.0], "t": ["1,5", "1.002"], "u": [3, 4]})
    frame["v"] = [decimal.Decimal("1.003"), decimal.Decimal("2")] if name == "a.parquet" else [1.003, 2]
    getattr(frame, "to_excel" if name == "a.xlsx" else "to_parquet")(name, index=False)
    assert read_table(name, decimal=",", transpose=True).values.tolist() == [
        [1.001, 2],
        [1.5, 1002],
        [3, 4],
        [1.003, 2],
    ]


@pytest.mark.parametrize("content", [CLEAN, FRAME.to_parquet()], ids=["text", "Parquet"])
@pytest.mark.parametrize("packer", PACKERS)
def test_compression(packer, content):
    assert read_table(save(PACKERS[packer](content))).values.tolist() == VALUES


def test_formatting_far_from_the_cells_is_no_part_of_a_sheet():
    FRAME.to_excel("a.xlsx", index=False)
    book = openpyxl.load_workbook("a.xlsx")
    book.active.row_dimensions[1_048_576].height = 20
    book.active["XFD1000000"].font = openpyxl.styles.Font(bold=True)
    book.save("a.xlsx")
    assert read_table("a.xlsx").values.tolist() == VALUES


@pytest.mark.parametrize(
    ("index", "ids"),
    [
        (pd.RangeIndex(3), {}),
        (pd.RangeIndex(101, 104), {"id": ["101", "102", "103"]}),
        (pd.RangeIndex(3, name="plot"), {"plot": ["0", "1", "2"]}),
        (pd.Index([2**60 + 1, 5, 9], name="code"), {"code": [str(2**60 + 1), "5", "9"]}),
        (pd.MultiIndex.from_arrays([[1, 1, 2], list("uvu")], names=list("ij")), {"i": list("112"), "j": list("uvu")}),
    ],
)
def test_a_pandas_index_is_carried(index, ids):
    table = read_table(save(pd.DataFrame(VALUES, index, ["a", "b"]).to_parquet()))
    assert ({name: column.tolist() for name, column in table.ids.items()}, table.values.tolist()) == (ids, VALUES)


SPANS = pd.Series(pd.to_timedelta(np.round(1000 * T), "D")).mask(T > 2)
TIMES = {
    "dates": pd.Timestamp("2020") + SPANS,
    "zoned": pd.Timestamp("2020", tz="Asia/Tokyo") + SPANS,
    "days": (pd.Timestamp("2020") + SPANS).dt.date,
    "periods": (pd.Timestamp("2020") + SPANS).dt.to_period("Q"),
    "durations": SPANS,
    "ordered": pd.cut(T, 3, labels=["9", "5", "1"]),
    "digits": pd.Categorical(T.round().astype(int).astype(str)),
    "integers": pd.Categorical(T.round().astype(int)),
}


@pytest.mark.parametrize(
    ("kind", "form"),
    [(kind, form) for kind in TIMES for form in ("parquet", "feather")]
    + [(kind, "csv") for kind in ("dates", "zoned", "durations")]
    + [("dates", "excel")],
)
def test_times_and_categories_are_carried_and_orient(kind, form, capsys):
    frame = pd.DataFrame(X, columns=["x", "y"]).assign(when=TIMES[kind])
    for sign in (1, -1):
        with open("table", "wb") as file:
            getattr(frame.assign(x=sign * frame["x"]), f"to_{form}")(file)
        assert read_table("table").feature_names == ("x", "y")
        result, _ = fit(capsys, "table --orient when")
        assert np.corrcoef(result["position"], T)[0, 1] > 0.98
        assert result["when"].isna().tolist() == pd.isna(TIMES[kind]).tolist()


def test_periods_in_a_process_that_has_not_written_any():
    pd.DataFrame({"a": [0.5, 1.5], "when": pd.period_range("2020-01", periods=2, freq="M")}).to_parquet("table")
    script = "from subcurve.io.tables import read_table; print(*read_table('table').ids['when'])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "2020-01 2020-02"


@pytest.mark.parametrize("error", [pa.ArrowMemoryError("malloc failed"), OSError("std::bad_alloc")])
def test_out_of_memory_is_not_called_damage(error, monkeypatch, capsys):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(pyarrow.parquet.ParquetDataset, "read", fail)
    assert main(["fit", save(FRAME.to_parquet())]) == 1
    assert "Out of memory" in capsys.readouterr().err


@pytest.mark.parametrize(("prefix", "genes", "suffix"), [("", "features", ".gz"), ("GSM1_", "genes", "")])
def test_10x(tmp_path, prefix, genes, suffix):
    counts, matrix = np.array([[1, 0], [0, 7], [3, 2]]), io.BytesIO()
    scipy.io.mmwrite(matrix, sparse.coo_matrix(counts.T))
    files = {"matrix.mtx": matrix.getvalue(), "barcodes.tsv": b"A\nC\nG\n", f"{genes}.tsv": b"E1\tSox2\nE2\tKlf4\n"}
    for name, content in files.items():
        save(gzip.compress(content) if suffix else content, prefix + name + suffix)
    for path in (tmp_path, f"{prefix}matrix.mtx{suffix}"):
        table = read_table(path)
        assert table.values.toarray().tolist() == counts.tolist()
        assert (table.feature_names, table.ids["id"].tolist()) == (("Sox2", "Klf4"), list("ACG"))
    assert read_table(save(matrix.getvalue(), "alone_matrix.mtx")).values.shape == (3, 2)
    assert read_table(save(matrix.getvalue(), "other.mtx")).values.shape == (2, 3)
    assert read_table("other.mtx", transpose=True).values.shape == (3, 2)


def test_zarr(capsys):
    anndata.AnnData(sparse.csr_matrix(VALUES), pd.DataFrame(index=IDS)).write_zarr("cells.zarr")
    table = read_table("cells.zarr")
    assert (table.values.toarray().tolist(), table.ids["obs_names"].tolist()) == (VALUES, IDS)
    zarr.save_array("bare.zarr", np.array(VALUES))
    assert read_table("bare.zarr").values.tolist() == VALUES
    assert main(["fit", "bare.zarr", "-o", save("old", "bare.zarr/part")]) == 1
    assert "part of one" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1250", ["Łódź", "Kraków", "Gdańsk", "Poznań"]),
        ("cp1251", ["Москва", "Казань", "Пермь"]),
        ("cp1252", ["José", "Señor", "São Paulo"]),
        ("shift_jis", ["東京", "大阪", "さっぽろ"]),
        ("utf-8", ["Łódź"]),
    ],
)
@pytest.mark.filterwarnings("ignore::UnicodeWarning")
def test_encodings(encoding, names):
    ids = [f"{names[row % len(names)]} {row}" for row in range(len(X))]
    table = read_table(save(pd.DataFrame(X.round(3), ids, ["x", "y"]).to_csv().encode(encoding)))
    assert table.ids["id"].tolist() == ids
    assert ("Text was read as" in table.summary()) == (encoding != "utf-8")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16", "mac_roman"])
def test_a_named_encoding(encoding):
    assert read_table(save(CLEAN.decode().encode(encoding)), encoding=encoding).ids["name"].tolist() == IDS


def test_a_letter_far_down_a_file_of_plain_text():
    assert read_table(save("n,a\n" + "x,1.5\n" * 50_000 + "ë,2.5\n")).ids["n"][-1] == "ë"


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("note", ["two\nlines", "doses:\n1, 2", "a\n\n# b\n" + "c\n" * 200, 'say "x"\n5,6'])
def test_quoted_line_breaks(note, place):
    frame = pd.DataFrame(X, columns=["x\n(m)", "y"])
    frame.insert(place, "note", note.strip())
    table = read_table(save(frame.to_csv(index=False)))
    assert (table.values.tolist(), table.feature_names) == (X.tolist(), ("x\n(m)", "y"))
    assert set(table.ids["note"]) == {note.strip()}


def test_stray_quotes():
    assert read_table(save(b'"A title\n' + CLEAN)).values.tolist() == VALUES
    with pytest.raises(TableError, match="quote opened on line 3"):
        read_table(save('a,b,c\n1.5,2,x\n3.5,4,"\n5.5,6,"\n7.5,8,w\n'))


def test_percentages():
    table = read_table(save("n;a;b\nu;5,2%;1,5 %\nv;0;-2 %\nw;7%;3 %\n"))
    assert table.values.tolist() == [[5.2, 1.5], [0, -2], [7, 3]]
    assert "percent signs: 'a', 'b'" in table.summary()
    with pytest.raises(TableError, match=r"line 3, column 'a'.*on every number"):
        read_table(save("n,a\nu,0.05\nv,5.2%\nw,0.07\n"))


def tarred():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<?xml version="1.0"?>\n<a>\n<b> 1 2 </b>\n</a>', "is XML"),
        ("<table>\n<tr><td>1</td></tr></table>", "or HTML"),
        (FRAME.to_json(orient="records", indent=1), "is JSON"),
        (tarred(), "is tar.*Unpack"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "'a.csv', 'b.csv'. Unpack"),
    ],
    ids=range(5),
)
def test_other_formats_are_named(content, message):
    with pytest.raises(TableError, match=message):
        read_table(save(content))


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize(
    "preamble",
    [
        "Parameter\tsome words\n" * 1500,
        "Setting\t1234.5678\n" * 900,
        '!Series_title\t"x"\n' + '!Sample_count\t"1"\t"1"\n!Sample_kind\t"RNA"\t"RNA"\n' * 20 + "!table_begin\n",
        "count\t1.5\t1.5\nkind\tRNA\tRNA\n" * 20,
    ],
    ids=range(4),
)
def test_a_long_preamble_names_the_header_line(preamble, delimiter):
    save(preamble + FRAME.to_csv(index=False, sep=delimiter))
    try:
        table = read_table("table")
    except TableError as error:
        table = read_with(re.findall(r"--header \d+", str(error))[-1])
    assert (table.values.tolist(), table.feature_names) == (VALUES, ("a", "b"))


def test_two_tables_with_different_separators():
    save("p\tq\n" + "1.25\t2.5\n3.75\t4.5\n" * 9 + CLEAN.decode())
    with pytest.raises(TableError, match=r"--delimiter.*--header 20"):
        read_table("table")
    assert (read_with("--delimiter tab").feature_names, read_with("--header 20").values.tolist()) == (
        ("p", "q"),
        VALUES,
    )


def test_a_guessed_code_page_is_shown_and_can_be_overruled(capsys):
    save(pd.DataFrame(X, columns=["T (°C)", "y"]).to_csv(index=False).encode("cp1252"))
    messages = fit(capsys, "table -q")[1]
    remedy = re.search(r"warning: .* guessed as .*giving '°C'.*(--encoding), such as (\w+)", messages)
    assert fit(capsys, "table -q " + " ".join(remedy.groups()))[1] == ""
    assert read_with(" ".join(remedy.groups())).feature_names == ("T (°C)", "y")


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("cp1252", "Temp (°C)"), ("cp1252", "Area (m²)"), ("cp1252", "Größe"), ("cp1251", "Глубина"), ("cp1250", "Délka")],
)
def test_numbers_do_not_drown_a_lone_header(encoding, name):
    with pytest.warns(UnicodeWarning, match="guessed"):
        table = read_table(save(pd.DataFrame(X, columns=[name, "y"]).to_csv(index=False).encode(encoding)))
    assert table.feature_names == (name, "y")


@pytest.mark.parametrize("shift", range(3))
def test_utf8_whose_letters_outrun_the_detectors_sample(shift):
    ids = [f"{'x' * shift * (row == 1)}{chr(0x4E00 + row) * 12}" for row in range(4000)]
    table = read_table(save("n,a\n" + "".join(f"{name},1.5\n" for name in ids)))
    assert (table.ids["n"].tolist(), "Text was read" in table.summary()) == (ids, False)


@pytest.mark.parametrize("cell", ["inf", "-Inf", "-n.d.", "#DIV/0!"])
def test_an_odd_cell_can_be_declared_missing_as_the_message_says(cell):
    with pytest.raises(TableError) as error:
        read_table(save(CLEAN.decode().replace("-3.5", cell)))
    table = read_with(re.search(r"--missing.'.*?'", str(error.value))[0])
    np.testing.assert_array_equal(table.values[1], [np.nan, 4])


def test_genes_in_rows():
    save(
        "Geneid\tChr\tStart\tEnd\tLength\ts1\ts2\n"
        + "".join(f"g{i}\tchr1\t{i}01\t{i}90\t90\t{i}\t7\n" for i in (1, 5, 3))
    )
    summary = read_table("table").summary()
    assert "sample, such as 'g1'" in summary
    table = read_with(re.search(r"use (--transpose .*)\.", summary)[1])
    assert (table.values.tolist(), table.feature_names) == ([[1, 5, 3], [7, 7, 7]], ("g1", "g5", "g3"))
    assert "use --ignore 'Start,End,Length'" in read_with("--transpose").summary()


def test_a_column_that_dictates_position_is_named(capsys):
    pd.DataFrame(X, columns=["x", "y"]).assign(cm=300 * T).to_csv("table", index=False)
    _, messages = fit(capsys, "table")
    assert ("--time 'cm'" in messages, "--standardize" in messages) == (True, False)
    assert "use --standardize" in fit(capsys, "table --no-standardize")[1]
    assert "nearly one column" not in fit(capsys, "table " + re.search(r"--ignore '\w+'", messages)[0])[1]


def test_an_unsettled_fit_names_an_option_that_exists(capsys):
    np.save("a.npy", X)
    messages = fit(capsys, "a.npy --plain --df 12 --max-iter 1 -q")[1]
    assert (messages.count("warning"), "Raise --max-iter" in messages) == (1, True)
    assert fit(capsys, "a.npy --plain --df 12 --max-iter 500 -q")[1] == ""


def test_a_wide_table_needs_no_object_for_each_cell():
    counts = np.random.default_rng(0).poisson(2, (12, 20_000))
    save(pd.DataFrame(counts).add_prefix("g").to_csv(index=False))
    tracemalloc.start()
    values, peak = read_table("table").values, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(values, counts)
    assert peak < 100 * counts.size


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdout")
@pytest.mark.parametrize("output", ["/dev/stdout", "/dev/stderr", "/dev/fd/{}"])
def test_an_inherited_stream_is_appended_to(output):
    np.save("a.npy", X)
    with open(save("earlier\n", "log"), "a+") as log:
        streams = {output[5:]: log} if "std" in output else {"pass_fds": [log.fileno()]}
        command = [sys.executable, "-m", "subcurve", "fit", "a.npy", "-q", "-o", output.format(log.fileno())]
        subprocess.run(command, check=True, **streams)
    with open("log") as log:
        lines = log.read().splitlines()
    assert (lines[0], len(lines)) == ("earlier", len(X) + 2)
