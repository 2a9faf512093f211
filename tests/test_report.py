"""The report is one inert page that opens with the verdict, for any fit, and is written whole or not at all."""

import base64
import errno
import io
import os
import re
from html.parser import HTMLParser

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.image import imread
from scipy import sparse
from scipy.stats import spearmanr
from support import arc

import subcurve
from subcurve import PrincipalCurve, SubspaceCurve, SubspaceTree, datasets, diagnostics
from subcurve.report import columns, contents, markup, trust, write_report

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error:constrained_layout", "error:Glyph")
NOISE = np.random.default_rng(0).normal(size=(60, 3))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.attributes, self.text = {}, {}
        self.feed(source := path.read_text(encoding="utf-8"))
        self.checks = dict(re.findall(r'<tr class="\w*"><th>(.*?)</th><td>(.*?)</td>', source))

    def handle_starttag(self, tag, attrs):
        self.attributes.setdefault(tag, []).append(dict(attrs))

    def handle_data(self, data):
        if data.strip():
            self.text.setdefault(self.lasttag, []).append(data)

    def images(self):
        sources = [image["src"].removeprefix("data:image/png;base64,") for image in self.attributes["img"]]
        return [imread(io.BytesIO(base64.b64decode(source, validate=True))) for source in sources]


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(markup, "_DPI", 50)
    return tmp_path / "report.html"


def test_a_full_report_is_self_contained_and_keeps_text_as_text(path):
    names = ["<script>alert(1)</script>", '"><img src=x> $^$', "_é &amp;"]
    table = pd.DataFrame(datasets.make_ellipse(80).X, columns=names)
    model = SubspaceCurve().fit(table)
    band, comparison = diagnostics.bootstrap(model, table, n_resamples=3), diagnostics.compare(table[:30])
    comparison.loc["PCA", "note"] = "<b>"
    options = {"title": f"</title>{names[0]}", "notes": names, "label": pd.Series(names[:2] * 40, name=names[0])}
    write_report(model, table, path, bootstrap=band, comparison=comparison, **options)
    page = Page(path)
    assert page.text["h1"] == ["The rows follow a closed loop."]
    assert (page.text["title"], page.text["li"][-3:]) == ([options["title"]], names)
    assert {*names, "<b>", *comparison.index, f"{band.order_stability:.2f}"} <= set(page.text["td"])
    assert {"script", "link", "a", "iframe", "object", "b"}.isdisjoint(page.attributes)
    used = {name for tags in page.attributes.values() for tag in tags for name in tag}
    assert used <= {"lang", "charset", "name", "content", "http-equiv", "class", "width", "alt", "src"}
    assert not any(word in page.text["style"][0] for word in ("url(", "@import"))
    assert len(page.images()) == 8


@pytest.mark.parametrize(
    ("model", "table", "verdict"),
    [
        (SubspaceCurve(), sparse.csr_array(NOISE), "The rows form a cloud"),
        (PrincipalCurve(closed=True), da.from_array(NOISE[:, :2], 25), "The rows form a cloud"),
        (SubspaceCurve(), NOISE[:, :1], "No bend could be tested"),
        (PrincipalCurve(), NOISE[:5], "No bend could be tested"),
        (SubspaceCurve(), np.c_[NOISE[:2, 0], [1, 1]], "No bend could be tested"),
        (SubspaceCurve(method="eigenvalue"), pl.DataFrame(arc(60)[0], orient="row"), "The rows follow an open curve"),
    ],
    ids=["straight sparse", "forced loop dask", "one column", "five rows", "two rows", "eigenvalue polars"],
)
def test_every_kind_of_saved_fit_has_a_report(model, table, verdict, path):
    model.fit(table).save(path.with_name("model"))
    write_report(subcurve.load(path.with_name("model")), table, path)
    page = Page(path)
    assert page.text["h1"][0].startswith(verdict)
    assert not any("nan" in cell for cell in page.text["td"])
    assert len(page.images()) >= 3
    assert all(image.min() < 0.5 for image in page.images())


@pytest.fixture
def no_pictures(monkeypatch):
    for module in (columns, contents, trust):
        monkeypatch.setattr(module, "figure", lambda *arguments: "")


@pytest.mark.usefixtures("no_pictures")
def test_checks_pass_a_good_fit_and_flag_what_it_does_not_follow(path):
    table, angle = arc(150)
    model, unrelated = SubspaceCurve().fit(table).orient(table, by=angle), np.random.default_rng(1).random(150)
    write_report(model, table, path, time=pd.Series(angle, name="age"), orient_by=unrelated, batch=(angle > 1) + 0)
    checks, agreement = Page(path).checks, spearmanr(model.transform(table)[:, 0], angle)[0]
    assert checks["Stability"].startswith("Stable")
    assert checks["Time: age"] == f"Position follows it closely (rank agreement {agreement:.2f})."
    assert checks["Orientation"].startswith("Beware. Position hardly follows it")
    assert checks["Batch"].startswith("Beware. Batches lie at different positions")
    left = table - model.project(table).point
    assert float(checks["Variance explained"].partition("%")[0]) == pytest.approx(
        100 - 100 * left.var(0).sum() / table.var(0).sum(), abs=1.5
    )

    write_report(model, table, path, batch=np.arange(150) % 3, stability=False)
    assert Page(path).checks["Batch"].startswith("Batches are mixed")
    assert "Stability" not in Page(path).checks


@pytest.mark.usefixtures("no_pictures")
def test_an_order_in_noise_is_unstable_and_many_outliers_are_flagged(path):
    table = np.random.default_rng(0).normal(size=(90, 30))
    write_report(SubspaceCurve().fit(table), np.vstack([table, 10 * table[:20]]), path)
    assert Page(path).checks["Outliers"].startswith("Beware. 2")
    write_report(SubspaceCurve().fit(table), table, path)
    assert Page(path).checks["Stability"].startswith("Beware. Unstable")


def test_a_tree_report_names_its_branches_and_other_columns(path):
    data = datasets.make_tree(400, n_noise=2)
    model, genes = SubspaceTree().fit(data.X).orient(data.X, by=data.position), np.eye(3)[data.branch]
    label = np.array(["trunk", "left", "right"])[data.branch]
    names = ["Sox2", "Gata1", "Mpo"]
    write_report(
        model, data.X, path, label=label, values=sparse.csr_array(genes), value_names=names, embedding=data.X[:, :2]
    )
    page = Page(path)
    assert page.text["h1"] == ["The rows follow a branching tree with 3 ends."]
    assert page.checks["Stability"].startswith("Stable")
    assert {cell.split()[0] for cell in page.text["td"] if cell.endswith("%)")} == set(label)
    assert set(names) <= set(page.text["td"])
    assert "x0" not in page.text["td"]
    assert len(page.images()) == 9


def test_a_report_takes_all_that_the_fit_took(path):
    rng = np.random.default_rng(0)
    hour, batch, depth = rng.uniform(0, 24, 150), np.arange(150) % 2, rng.normal(size=150)
    table = np.cos(np.pi * (hour[:, None] - [3, 9, 14, 20]) / 12) + rng.normal(0, 0.1, (150, 4))
    table += 2 * batch[:, None] + np.outer(depth, [1, 0, 0, 0])
    table[rng.random(table.shape) < 0.05], table[0] = np.nan, np.nan
    known = {"batch": batch, "covariates": depth, "errors": 0.05}
    model = SubspaceCurve().fit(table, time=hour, period=24, **known)
    write_report(model, table, path, time=hour, period=24, **known)
    page = Page(path)
    assert not any(result.startswith("Beware") for result in page.checks.values())
    assert not any("nan" in cell for cell in page.text["td"])
    cells = page.text["td"]
    np.testing.assert_allclose([float(cells[cells.index(f"x{i}") + 4]) for i in range(4)], [3, 9, 14, 20], atol=1.5)
    with pytest.raises(ValueError, match="fitted with batches"):
        write_report(model, table, path)


def test_a_failed_write_leaves_nothing_behind(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    table = NOISE[:5, :1]
    model = PrincipalCurve().fit(table)
    with pytest.raises(ValueError, match="label"):
        write_report(model, table, path, label=[1])
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"report\.html"):
        write_report(model, table, path)
    assert list(path.parent.iterdir()) == []
    path.write_text("earlier")
    with pytest.raises(OSError, match="No space"):
        write_report(model, table, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]
