"""The pictures show the fit's own numbers, for every kind of fit and table, and leave users' text alone."""

import datetime

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import sparse
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from support import arc

from subcurve import KernelSubspace, PrincipalCurve, SubspaceCurve, SubspaceTree, datasets, diagnostics, plot
from subcurve.plot import scene
from subcurve.plot.rows import _draw_band

pytestmark = pytest.mark.filterwarnings("ignore:X has feature names", "error:Glyph", "error::RuntimeWarning")


@pytest.fixture(scope="module")
def loop():
    table = datasets.make_curve("ellipse", 200, n_noise=2).X
    return SubspaceCurve().fit(table), table


@pytest.fixture(scope="module")
def tree():
    data = datasets.make_tree(400, n_noise=2)
    return SubspaceTree().fit(data.X).orient(data.X, by=data.position), data.X


def blank():
    return FigureCanvasAgg(Figure((6, 4))).figure.add_subplot()


def first(axes):
    return np.ravel(axes)[0]


def dots(axes):
    points = np.asarray(first(axes).collections[0].get_offsets())
    return points[np.argsort(points[:, 0])]


def pixels(axes):
    canvas = first(axes).figure.canvas
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3].astype(int)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_curve_is_drawn_to_scale_in_its_subspace(loop):
    model, table = loop
    ax = plot.curve(model, table, ax=blank())
    np.testing.assert_allclose(np.sort(pdist(dots(ax))), np.sort(pdist(model.subspace_coordinates(table))), atol=1e-9)
    path = ax.lines[0].get_xydata()
    assert np.linalg.norm(np.diff(path, axis=0), axis=1).sum() == pytest.approx(model.length_, rel=0.01)


@pytest.mark.parametrize("standardize", [False, True])
def test_two_columns_are_drawn_as_they_are(standardize):
    table = arc(80)[0] * [2, 3] + 100
    model = PrincipalCurve(standardize=standardize).fit(table)
    ax = plot.curve(model, table, feature_names=["east", "north"], ax=blank())
    np.testing.assert_allclose(dots(ax), table[np.argsort(table[:, 0])])
    np.testing.assert_allclose(ax.lines[1].get_xydata(), model.inverse_transform([0]))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("east", "north")


def test_curve_follows_an_embedding(loop):
    model, table = loop
    angle = 2 * np.pi * model.transform(table)[:, 0] / model.length_
    embedding = pd.DataFrame({"u": 5 * np.cos(angle), "v": 5 * np.sin(angle)})
    ax = plot.curve(model, table, embedding=embedding, ax=blank())
    np.testing.assert_allclose(np.sort(dots(ax), axis=0), np.sort(embedding, axis=0))
    np.testing.assert_allclose(np.linalg.norm(ax.lines[0].get_xydata(), axis=1), 5, atol=0.1)
    assert ax.get_xlabel() == "u"


def test_residuals_and_loadings_show_the_models_numbers(loop):
    model, table = loop
    placed = model.project(table)
    expected = np.c_[placed.position, placed.distance][~placed.outlier]
    np.testing.assert_allclose(dots(plot.residuals(model, table, ax=blank())), expected[np.argsort(expected[:, 0])])
    ax = plot.loadings(model, columns=range(4), ax=blank())
    weights = np.array([bars.datavalues for bars in ax.containers])
    np.testing.assert_allclose(weights.T @ weights, model.components_.T @ model.components_, atol=1e-9)


def test_residuals_of_a_wide_table_fill_the_picture():
    table = datasets.make_curve("arc", 40, n_noise=500, noise_scale=0.05).X
    ax = plot.residuals(PrincipalCurve(df=4, closed=False).fit(table), table, ax=blank())
    assert ax.dataLim.height > np.ptp(ax.get_ylim()) / 2


def test_an_exact_fit_has_no_residuals():
    table = arc(40)[0][:, :1]
    assert not dots(plot.residuals(PrincipalCurve().fit(table), table, ax=blank()))[:, 1].any()


def test_heatmap_sorts_columns_by_their_peak(loop):
    model, table = loop
    peaks = [0.5, 0.8, 0.2]
    values = sparse.csr_array(np.maximum(0.15 - np.abs(model.transform(table) / model.length_ - peaks), 0))
    ax = plot.heatmap(model, table, values, feature_names=["middle", "late", "early"], ax=blank())
    assert [name.get_text() for name in ax.get_yticklabels()] == ["early", "middle", "late"]
    np.testing.assert_allclose(ax.images[0].get_array().argmax(axis=1) / 200, sorted(peaks), atol=0.1)


def test_the_best_explained_columns_are_shown_unless_others_are_named(loop):
    assert {ax.get_title()[:2] for ax in plot.trends(*loop, columns=2, ax=blank()).flat} == {"x0", "x1"}
    grid = plot.pairs(*loop, columns=["x3", 0], ax=blank())
    np.testing.assert_allclose(dots(grid), loop[1][np.argsort(loop[1][:, 3])][:, [3, 0]])


@pytest.mark.parametrize(
    ("estimator", "score"),
    [
        (SubspaceCurve(), "nonlinearity"),
        (PrincipalCurve(), "nonlinearity"),
        (SubspaceCurve(method="eigenvalue"), "error"),
        (KernelSubspace(), "error"),
    ],
)
def test_tuning_shows_every_candidate_and_marks_the_choice(estimator, score):
    model = estimator.fit(datasets.make_ellipse().X[:, :2])
    ax, results = plot.tuning(model, ax=blank()), pd.DataFrame(model.cv_results_)
    drawn = {tuple(point) for line in ax.lines for point in line.get_xydata()}
    assert set(zip(results["df"], results[score], strict=True)) <= drawn
    ring = next(line for line in ax.lines if line.get_fillstyle() == "none")
    np.testing.assert_array_equal(ring.get_xydata(), results.loc[results["chosen"], ["df", score]])


@pytest.mark.parametrize("picture", [plot.curve, plot.pairs, plot.residuals, plot.trends, plot.heatmap])
def test_every_container_gives_the_same_picture(loop, picture):
    model, table = loop

    def drawn(rows):
        options = {"columns": [0, 1]} if picture in (plot.pairs, plot.trends) else {}
        ax = first(picture(model, rows, ax=blank(), **options))
        return ax.images[0].get_array() if ax.images else dots(ax)

    expected = drawn(table)
    for rows in (sparse.coo_matrix(table), da.from_array(table, (70, 2)), pl.DataFrame(table, orient="row")):
        np.testing.assert_allclose(drawn(rows), expected, atol=1e-9)


def test_band_is_one_even_shade_where_it_crosses_itself():
    turn, ax = np.linspace(0, 2 * np.pi, 100), blank()
    _draw_band(ax, np.c_[np.sin(turn), np.sin(2 * turn)], np.random.default_rng(0).normal(0, 0.1, (400, 1, 2)), 0.9)
    ax.set_axis_off()
    image = pixels(ax)[..., 0]
    x, y = ax.transData.transform(np.c_[np.sin(turn), np.sin(2 * turn)][1:-1]).astype(int).T
    assert image.min() < 255
    assert np.abs(image[len(image) - y, x] - image.min()).max() <= 2


def test_a_band_is_drawn_only_for_its_own_fit():
    table = arc(80)[0]
    model = PrincipalCurve(df=5, closed=False).fit(table)
    band = diagnostics.bootstrap(model, table, n_resamples=5)
    outline = plot.curve(model, table, band=band, ax=blank()).patches[0].get_path()
    np.testing.assert_allclose(
        np.linalg.norm(outline.vertices[outline.codes != outline.CLOSEPOLY], axis=1), 1, atol=0.2
    )
    with pytest.raises(ValueError, match="not in an embedding"):
        plot.curve(model, table, band=band, embedding=table)
    with pytest.raises(ValueError, match="another fit"):
        plot.curve(model.reverse(), table, band=band)


@pytest.mark.parametrize(
    ("label", "keys"),
    [
        (["b", "a", None, np.nan] * 50, ["a", "b", "other or none"]),
        (pd.Series(pd.Categorical(["low", "high"] * 100, ["low", "unused", "high"])), ["low", "high"]),
        (pl.Series(["b", "a", None, "a"] * 50), ["a", "b", "other or none"]),
        (pd.Series([2, 1, None, 1] * 50, dtype="Int64"), ["1", "2", "other or none"]),
        ([True, False] * 100, ["False", "True"]),
        ([1, "a"] * 100, ["1", "a"]),
        ([datetime.date(2020, 1, 2), None] * 100, ["2020-01-02", "other or none"]),
        (np.ma.masked_equal([1, 2, 9, 9] * 50, 9), ["1", "2", "other or none"]),
        (["day 10", "day 2"] * 100, ["day 2", "day 10"]),
        ([f"{row % 20:02}" for row in range(200)], [*(f"{row:02}" for row in range(14)), "other or none"]),
    ],
)
def test_classes_get_a_legend(loop, label, keys):
    assert legend(plot.curve(*loop, label=label, ax=blank())) == keys


@pytest.mark.parametrize("label", [np.r_[np.nan, np.arange(199.0)], pd.date_range("2020", periods=200, tz="CET")])
def test_numbers_and_dates_get_a_colour_bar(loop, label):
    ax = plot.curve(*loop, label=pd.Series(label, name="day"), ax=blank())
    assert [bar.get_ylabel() for bar in ax.child_axes] == ["day"]
    assert {"100", "Mar"} & {tick.get_text() for tick in ax.child_axes[0].get_yticklabels()}
    assert len(np.unique(ax.collections[0].get_facecolors(), axis=0)) > 100


def swatches(ax):
    return np.array([to_rgba(key.get_color())[:3] for key in ax.get_legend().legend_handles])


@pytest.mark.parametrize("label", [np.arange(200) % 5, pd.Categorical(list("edcba") * 40, list("edcba"), ordered=True)])
def test_ordered_labels_get_ever_lighter_colours(loop, label):
    assert np.all(np.diff(swatches(plot.curve(*loop, label=label, ax=blank())) @ [0.2, 0.7, 0.1]) > 0)


def test_colours_wrap_round_for_a_period_or_a_label_that_circles_the_loop(loop):
    def ends_apart(label, **options):
        ax = plot.against(*loop, label, ax=blank(), **options)
        colours = ax.collections[0].get_facecolors()[np.argsort(ax.collections[0].get_offsets()[:, 1])]
        return np.abs(colours[0] - colours[-1]).max()

    unrelated = np.linspace(0, 23.9, 200)
    assert ends_apart(unrelated) > 0.5
    assert ends_apart(unrelated, period=24) < 0.05
    assert ends_apart((loop[0].transform(loop[1])[:, 0] + 2) % loop[0].length_) < 0.05


def test_a_palette_keeps_all_its_classes(loop):
    names = [f"cluster {i}" for i in range(20)]
    assert legend(plot.curve(*loop, label=names * 10, palette=dict.fromkeys(names, "red"), ax=blank())) == names


def test_many_ordered_classes_are_all_kept(loop):
    label = pd.Categorical.from_codes(np.arange(200) % 20, [f"stage {i}" for i in range(20)], ordered=True)
    ax = plot.curve(*loop, label=label, ax=blank())
    assert len(np.unique(ax.collections[0].get_facecolors(), axis=0)) == 20
    assert ax.child_axes[0].get_yticklabels()[0].get_text() == "stage 0"


def test_the_line_leaves_rows_that_lie_on_it_in_sight():
    table = arc(2_000, sd=1e-4)[0]
    ax = plot.curve(
        PrincipalCurve(df=8, closed=False).fit(table), table, label=["a"] * 2_000, palette={"a": "red"}, ax=blank()
    )
    ax.figure.set_dpi(200)
    with_line = np.sum(pixels(ax) @ [1, -1, 0] > 120)
    ax.lines[0].remove()
    assert with_line > 0.6 * np.sum(pixels(ax) @ [1, -1, 0] > 120)


def test_pairs_follow_a_column_outside_the_subspace():
    table, angle = arc(300)
    table = np.c_[table, 0.1 * np.exp(-(((angle - 2) / 0.3) ** 2))]
    model = SubspaceCurve(n_dims=2, standardize=False).fit(table)
    assert plot.pairs(model, table, columns=[0, 2], ax=blank())[0, 0].lines[0].get_ydata().max() > 0.085


def test_a_tree_is_drawn_whole_with_its_tips_numbered(tree):
    model, table = tree
    ax = plot.curve(model, table, ax=blank())
    drawn = np.nansum(np.linalg.norm(np.diff(ax.lines[0].get_xydata(), axis=0), axis=1))
    assert drawn == pytest.approx(model.length_, rel=0.02)
    ax = plot.curve(model, table, embedding=table[:, :2], ax=blank())
    for lineage, tip in enumerate(ax.texts):
        curve = model.lineage(lineage)
        assert tip.get_text() == str(lineage)
        np.testing.assert_allclose(tip.xy, curve.inverse_transform([curve.length_])[0, :2], atol=0.25)
    assert len(ax.texts) == 2


def test_a_tree_has_a_band_along_each_lineage(tree):
    ax = plot.curve(*tree, band=diagnostics.bootstrap(*tree, n_resamples=2), ax=blank())
    for patch, tip in zip(ax.patches, ax.texts, strict=True):
        assert np.linalg.norm(patch.get_path().vertices - tip.xy, axis=1).min() < 0.2


def test_dendrogram_puts_each_row_beside_its_branch(tree):
    model, table = tree
    position, lineage = model.transform(table)[:, 0], model.branches_["lineage"].to_numpy()[model.predict(table)]
    points, order = dots(plot.dendrogram(model, table, ax=blank())), np.argsort(position)
    np.testing.assert_allclose(points[:, 0], position[order])
    np.testing.assert_allclose(points[:, 1], np.where(lineage < 0, 0.5, lineage)[order], atol=0.21)
    with pytest.raises(TypeError, match="SubspaceTree"):
        plot.dendrogram(model.lineage(0), table)


def test_trends_fork_and_each_lineage_gets_a_turn(tree):
    model, table = tree
    own = model.transform(table) * (model.predict_proba(table) > 0.9)
    values = own[:, [0, 0, 0, 1]] + np.random.default_rng(0).normal(0, [0.1, 0.1, 0.1, 1], (400, 4))
    panels = plot.trends(model, table, values, columns=2, ax=blank())[0]
    assert panels[1].get_title().startswith("x3")
    np.testing.assert_allclose([tip.xy[1] for tip in panels[0].texts], [own[:, 0].max(), 0], atol=0.5)
    ax = plot.heatmap(model, table, own, ax=blank())
    assert [name.get_text() for name in ax.get_xticklabels()] == ["0-1", "0", "1"]
    places = (ax.get_xticks() * 300 / 400).astype(int)
    np.testing.assert_array_equal(ax.images[0].get_array()[:, places] > 0, [[0, 1, 0], [0, 0, 1]])


def test_offsets_are_removed_and_missing_cells_are_not_drawn():
    (table, _), batch = arc(200, sd=0.02), np.arange(200) % 2
    table += np.outer(batch, [0, 3])
    table[:10, 0], table[10] = np.nan, np.nan
    model = SubspaceCurve(standardize=False).fit(table, batch=batch)
    whole = dots(plot.curve(model, table, batch=batch, ax=blank()))
    across, up = (dots(panel) for panel in plot.trends(model, table, columns=[0, 1], batch=batch, ax=blank())[0])
    assert (len(whole), len(up) - len(across)) == (199, 10)
    assert max(np.ptp(whole[:, 1]), np.ptp(up[:, 1])) < 1.3


def test_abundances_are_drawn_as_shares_of_one_total():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(4, 1, (100, 1)) * np.exp(-((rng.random((100, 1)) * 10 - np.arange(10)) ** 2)))
    model = SubspaceCurve().fit(counts)
    panels = plot.trends(model, counts, columns=range(10), ax=blank()).flat[:10]
    assert model.scaling_ == "abundance"
    assert np.ptp(sum(panel.collections[0].get_offsets()[:, 1] for panel in panels)) < 1e-6


def test_against_gives_the_agreement(tree):
    position, rng = tree[0].transform(tree[1])[:, 0], np.random.default_rng(0)
    time = np.r_[np.nan, rng.normal(-position[1:])]
    expected = f"rank agreement {-spearmanr(position[1:], time[1:])[0]:.2f}, in opposite directions"
    assert plot.against(*tree, time, ax=blank()).get_title() == expected
    halves = np.where(position > np.median(position), "late", "early")
    assert plot.against(*tree, halves, ax=blank()).get_title() == "explains 75% of the order"
    many = pd.Categorical(np.arange(400) % 100)  # By chance alone these would explain a quarter.
    assert int(plot.against(*tree, many, ax=blank()).get_title().split()[1][:-1]) < 10


def test_sampling_keeps_a_rare_class(loop, monkeypatch):
    monkeypatch.setattr(scene, "MOST_POINTS", 20)
    ax = plot.curve(*loop, label=["common"] * 199 + ["rare"], ax=blank())
    assert len(dots(ax)) < 40
    assert len(np.unique(ax.collections[0].get_facecolors(), axis=0)) == 2


def test_a_far_row_is_counted_and_left_out_of_view(loop):
    ax = plot.curve(loop[0], np.vstack([loop[1], [1e4, 1e4, 0, 0]]), ax=blank())
    assert np.abs([ax.get_xlim(), ax.get_ylim()]).max() < 5
    assert "1 out of view" in [text.get_text() for text in ax.texts]


@pytest.mark.parametrize("picture", [plot.curve, plot.pairs, plot.trends, plot.heatmap, plot.loadings])
def test_users_text_stays_text(picture):
    names = [r"$\nope{$", "_a\n\U0010fffd"]
    table = pd.DataFrame(arc(40)[0], columns=names)
    model, arguments = PrincipalCurve(df=4, closed=False).fit(table), [] if picture is plot.loadings else [table]
    label = {} if picture in (plot.heatmap, plot.loadings) else {"label": pd.Series(["_b", "$^$"] * 20, name="$_$")}
    axes = picture(model, *arguments, ax=blank(), **label)
    pixels(axes)  # Drawing fails on text that is taken for mathematics.
    shown = {text.get_text().partition("\n")[0].replace(r"\$", "$") for text in first(axes).figure.findobj(Text)}
    assert {names[0], r"_a\n\U0010fffd", *(["_b", "$^$", "$_$"] if label else [])} <= shown


def test_axes_are_made_or_taken(loop):
    plt.switch_backend("agg")
    ax, grid = blank(), Figure().subplots(1, 2)
    assert plot.residuals(*loop, ax=ax) is ax
    assert list(plot.trends(*loop, columns=2, ax=grid).flat) == list(grid)
    before = plt.get_fignums()
    made = plot.pairs(*loop)
    assert made.shape == (3, 3)
    assert plt.get_fignums() == [*before, made[0, 0].figure.number]
    plt.close("all")


@pytest.mark.parametrize(
    ("picture", "options", "words"),
    [
        (plot.curve, {"label": [1, 2]}, "label"),
        (plot.curve, {"embedding": np.ones((200, 3))}, "2 columns"),
        (plot.curve, {"label": np.full(200, np.nan)}, "no value in any row"),
        (plot.curve, {"period": 24}, "one cycle of label"),
        (plot.curve, {"palette": {}}, "label with classes"),
        (plot.pairs, {"columns": 1}, "at least 2"),
        (plot.trends, {"columns": ["X1"]}, "Did you mean 'x1'"),
        (plot.trends, {"ax": []}, "one Axes to divide"),
        (plot.heatmap, {"columns": 0}, "from 1 to"),
    ],
)
def test_bad_arguments_are_named(loop, picture, options, words):
    with pytest.raises(ValueError, match=words):
        picture(*loop, **options)
