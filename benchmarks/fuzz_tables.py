"""Feed damaged files to the table reader, which must return a consistent table or raise TableError.

Usage: python benchmarks/fuzz_tables.py [SECONDS] [SEED]
"""

import bz2
import gzip
import io
import lzma
import random
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.io
from scipy import sparse

from subcurve.io.output import write_results
from subcurve.io.tables import TableError, read_table

TOKENS = [bytes([byte]) for byte in b'",;\t \n\r#.-0\x00\x1b\xff']
TOKENS += [b"NA", b"inf", b"1e999", b"Total", b"\n\n", b"1,234", b"\xef\xbb\xbf", b"9" * 400, b"nan(1)", b"%"]
OPTIONS = [{}] * 8 + [{"transpose": True}] * 2 + [{"header": line} for line in (0, 1, 3)]
OPTIONS += [{"decimal": ","}, {"delimiter": "space"}, {"keep": ["a"]}, {"missing": ["0"]}, {"columns": ["b"]}]
OPTIONS += [{"blanks": "zero"}, {"blanks": "drop"}]


def sample_files(folder: Path) -> list[bytes]:
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(7, 3)).round(2), columns=list("abc"))
    named = frame.set_axis([f"s {row}" for row in range(7)])
    typed = named.assign(d=pd.date_range("2020", periods=7), e=pd.Categorical(list("1212121")), f="1,5")
    typed.to_parquet(folder / "a.parquet")
    typed.to_feather(folder / "a.feather", compression="uncompressed")
    typed.to_excel(folder / "a.xlsx")
    typed.to_excel(folder / "a.ods")
    scipy.io.mmwrite(folder / "a.mtx", sparse.coo_matrix(frame.to_numpy()))
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.writestr("a.csv", frame.to_csv())
    np.save(folder / "a.npy", frame.to_numpy())
    texts = [
        frame.to_csv(),
        named.assign(note='a "b",\nc', share="5.2%").to_csv(),
        frame[:2].to_csv(index=False, header=False),
        named.to_csv(sep=";", decimal=","),
        named.to_csv(sep=" ", index_label=False),
        "Title\n\n# note\na\tb\nm\ts\n1.5\t2\n3\t4.5\n5\t1\nTotal\t9\nEND\n",
    ]
    files = [text.encode() for text in texts]
    packed = [pack(files[0]) for pack in (gzip.compress, bz2.compress, lzma.compress, pa.Codec("zstd").compress)]
    return [*files * 3, *map(bytes, packed), *(path.read_bytes() for path in sorted(folder.iterdir()))]


def damage(data: bytes, rng: random.Random) -> bytes:
    if data.startswith(b"PK") and rng.random() < 0.8:  # A checksum would stop other damage at the door.
        old, new = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
        victim = rng.choice(old.namelist())
        with zipfile.ZipFile(new, "w") as archive:
            for name in old.namelist():
                archive.writestr(name, damage(old.read(name), rng) if name == victim else old.read(name))
        return new.getvalue()
    if b"\0" in data and rng.random() < 0.7:  # Binary formats hold offsets, which a change of length spoils at once.
        at = rng.randrange(len(data))
        return data[:at] + rng.randbytes(1) + data[at + 1 :]
    for _ in range(rng.randint(1, 5)):
        at, length = rng.randint(0, len(data)), rng.choice([0, 1, 1, 5, 40])
        patch = rng.choice([rng.choice(TOKENS), rng.choice(TOKENS), b"", rng.randbytes(length), data[:length]])
        data = data[:at] + patch + data[at + length :]
    return data


def main(seconds: int = 180, seed: int = 0) -> int:
    rng, folder = random.Random(seed), Path(tempfile.mkdtemp(prefix="fuzz-tables-"))
    samples, findings, runs = sample_files(folder), set(), 0
    warnings.simplefilter("error", RuntimeWarning)
    warnings.simplefilter("ignore", UnicodeWarning)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        runs += 1
        path, options = folder / "input", rng.choice(OPTIONS)
        path.write_bytes(damage(rng.choice(samples), rng))
        try:
            try:
                table = read_table(path, **options)
            except TableError as error:
                message = str(error)
            else:
                message = " ".join(table.notes)
                assert not np.isinf(table.values.data if sparse.issparse(table.values) else table.values).any()
                assert table.values.shape == (table.complete.sum(), len(table.feature_names))
                write_results(table, {"position": np.zeros(table.values.shape[0])}, "/dev/null")
            assert message.isprintable()
        except Exception as error:
            places = tuple(frame.lineno for frame in traceback.extract_tb(error.__traceback__))
            if places not in findings:
                findings.add(places)
                print(path.rename(folder / f"finding-{runs}"), options, traceback.format_exc(), flush=True)
    print(f"{runs:,} files, {len(findings)} findings")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
