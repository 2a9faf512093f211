import csv
import os

import numpy as np
import pytest

from subcurve.io.atomic import atomic_write, refuse_overwrite
from subcurve.io.extras import require
from subcurve.io.output import write_results
from subcurve.io.tables import Table


def table_with(ids, complete):
    ids = {name: np.array(column, object) for name, column in ids.items()}
    return Table(np.zeros((sum(complete), 1)), ("a",), np.array(complete), ids, {})


def test_every_row_and_id_is_written(capsys):
    table = table_with({"position": ["007", "b", "c"]}, [False, True, True])
    write_results(table, {"position": np.array([0.1, np.nan]), "far": np.array([True, False])}, None)
    assert capsys.readouterr().out == "input_position,position,far\n007,,\nb,0.1,true\nc,,false\n"


def test_only_formulas_are_marked_as_text(tmp_path):
    formulas, ordinary = ["=1+1", "@a", "-2+b"], ["-1.5", "-", 'a,"b"\nc']
    write_results(table_with({"=x": formulas + ordinary}, [True] * 6), {"p": np.zeros(6)}, tmp_path / "o")
    with open(tmp_path / "o", newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["'=x", *("'" + f for f in formulas), *ordinary]


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    def interrupted():
        with atomic_write(tmp_path / "out") as file:
            file.write(b"new")
            raise KeyboardInterrupt

    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_links_are_followed(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    with atomic_write(link) as file:
        file.write(b"new")
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("new", 0o600)
    with pytest.raises(ValueError, match="also an input"):
        refuse_overwrite(link, None, real)


def test_a_missing_extra_gives_the_install_command():
    with pytest.raises(ImportError, match="pip install absent_package"):
        require("absent_package.io", "extra")
