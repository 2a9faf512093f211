"""The report is one inert page that opens with the verdict, for any fit, and is written whole or not at all."""

import base64
import errno
import io
import os
from html.parser import HTMLParser

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.image import imread
from scipy import sparse
from support import arc

import subcurve
from subcurve import PrincipalCurve, SubspaceCurve, datasets, diagnostics
from subcurve.report import markup, write_report

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error:constrained_layout", "error:Glyph")
NOISE = np.random.default_rng(0).normal(size=(60, 3))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.attributes, self.text = {}, {}
        self.feed(path.read_text(encoding="utf-8"))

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
    options = {"title": f"</title>{names[0]}", "notes": names, "label": names[:2] * 40}
    write_report(model, table, path, bootstrap=band, comparison=comparison, **options)
    page = Page(path)
    assert page.text["h1"] == ["The rows follow a closed loop."]
    assert (page.text["title"], page.text["li"]) == ([options["title"]], names)
    assert {*names, "<b>", *comparison.index, f"{band.order_stability:.2f}"} <= set(page.text["td"])
    assert {"script", "link", "a", "iframe", "object", "b"}.isdisjoint(page.attributes)
    used = {name for tags in page.attributes.values() for tag in tags for name in tag}
    assert used <= {"lang", "charset", "name", "content", "http-equiv", "class", "width", "alt", "src"}
    assert not any(word in page.text["style"][0] for word in ("url(", "@import"))
    assert len(page.images()) == 7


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
