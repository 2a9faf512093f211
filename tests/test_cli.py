"""The command: in process where possible, and as a process for signals and broken streams."""

import io
import os
import signal
import subprocess
import sys
import warnings

import anndata
import numpy as np
import pandas as pd
import pytest
import shapes
from scipy import sparse
from scipy.stats import spearmanr

import subcurve
from subcurve import CurveDecomposition, KernelSubspace, PrincipalCurve, SubspaceCurve, SubspaceTree, datasets
from subcurve.cli import main
from subcurve.cli.demo import curve_error

ARC = datasets.make_curve("arc", 150, n_noise=1, noise_scale=0.1)
FEATURES = pd.DataFrame(ARC.X, columns=["x", "y", "z"])
COMMAND = [sys.executable, "-m", "subcurve"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals, links and resource limits")


@pytest.fixture(autouse=True)
def _tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SUBCURVE_DEBUG", raising=False)
    FEATURES.to_csv("bare.csv", index=False)
    stage = np.where(ARC.position < 0.2, "early", np.where(ARC.position > 0.8, "late", "middle"))
    FEATURES.assign(id=[f"{i:03}" for i in range(150)], time=ARC.position, stage=stage).to_csv("arc.csv", index=False)


@pytest.fixture
def run(capsys):
    """Run a command line that must succeed, and return its CSV and its messages."""

    def run_line(line):
        status = main(line.split())
        out, err = capsys.readouterr()
        assert status == 0, err
        return pd.read_csv(io.StringIO(out), dtype={"id": str}, skip_blank_lines=False) if out else None, err

    return run_line


def files():
    return sorted(set(os.listdir()) - {"arc.csv", "bare.csv"})


def test_fit_writes_every_row_and_says_what_it_used(run):
    table = pd.read_csv("arc.csv", dtype=str)
    table.loc[4, ["x", "y", "z"]] = table.loc[7, "z"] = None
    table.to_csv("gap.csv", index=False)
    result, messages = run("fit gap.csv --ignore time --interval 0.9")
    assert (
        " ".join(result) == "id stage position distance outlier beyond_end position_low position_high membership offset"
    )
    assert result["id"].equals(table["id"])
    assert result.index[result["position"].isna()].tolist() == [4]
    assert result["position"].between(result["position_low"], result["position_high"]).sum() == 149
    assert "Used 149 of 150 rows and 3 features: 'x', 'y', 'z'" in messages


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("", SubspaceCurve()),
        ("--open --standardize --df 5,7 --n-dims 2", SubspaceCurve(2, [5, 7], False, standardize=True)),
        ("--no-standardize", SubspaceCurve(standardize=False)),
        ("--tree --df 6", SubspaceTree(df=6)),
        ("--closed --seed 3 --jobs 2", SubspaceCurve(closed=True, random_state=3, n_jobs=2)),
        ("--method eigenvalue --sigma 0.5", SubspaceCurve(method="eigenvalue", sigma=0.5)),
        ("--plain --init isomap", PrincipalCurve(init="isomap")),
    ],
)
def test_fit_matches_python(run, options, model):
    result, messages = run(f"fit bare.csv -q --save model {options}")
    np.testing.assert_allclose(result["position"], model.fit_transform(ARC.X)[:, 0], atol=1e-9)
    assert subcurve.load("model").get_params() == model.get_params()
    assert messages == ""


def test_weights_and_groups(run):
    weights, groups = 1 + np.arange(150) % 3, np.array(list("abcdef") * 25)
    FEATURES.assign(w=weights, donor=groups).to_csv("weighted.csv", index=False)
    expected = SubspaceCurve().fit(ARC.X, sample_weight=weights, groups=groups).transform(ARC.X)[:, 0]
    np.testing.assert_allclose(run("fit weighted.csv --weights w --groups donor")[0]["position"], expected, atol=1e-9)


def test_no_curve_is_said_plainly(run):
    np.save("noise.npy", np.random.default_rng(0).normal(size=(200, 3)))
    assert "The fit is a straight line" in run("fit noise.npy")[1]
    assert "The fit is a straight line" not in run("fit bare.csv")[1]


@pytest.mark.parametrize(
    ("options", "sign"),
    [
        ("--orient time", 1),
        ("--orient time --reverse", -1),
        ("--ignore time --start stage=early", 1),
        ("--ignore time --start stage=late", -1),
        (f"--ignore time --start id={ARC.position.argmin():03}", 1),
        (f"--ignore time --start {ARC.position.argmax() + 1}", -1),
    ],
)
def test_direction(run, options, sign):
    result, messages = run(f"fit arc.csv {options}")
    assert sign * spearmanr(result["position"], ARC.position)[0] > 0.98
    assert "3 features" in messages


def test_pinned_rows_are_counted_as_in_the_file(run):
    pd.concat([FEATURES[:1].assign(x=np.nan, y=np.nan, z=np.nan), FEATURES]).to_csv("gap.csv", index=False, na_rep="NA")
    first, last = ARC.position.argmax(), ARC.position.argmin()
    run(f"fit gap.csv --plain --pin-start {first + 2} --pin-end {last + 2} --save model")
    model = subcurve.load("model")
    np.testing.assert_allclose(model.inverse_transform([0, model.length_]), ARC.X[[first, last]], atol=1e-3)


def test_lists_of_columns(run):
    FEATURES.assign(**{"a,b": ARC.position, "a": 1.5, "b": 2.5}).to_csv("commas.csv", index=False)
    assert "features: 'x', 'y', 'a', 'b'." in run("fit commas.csv --ignore a,b --ignore z")[1]
    assert "features: 'y', 'x'." in run("fit commas.csv --columns y,x")[1]


def test_project_matches_columns_by_name(run):
    fitted, _ = run("fit arc.csv --orient time --save model")
    pd.read_csv("arc.csv", dtype=str).iloc[::-1, ::-1].to_csv("turned.csv", index=False)
    placed, messages = run("project model turned.csv")
    np.testing.assert_allclose(placed["position"][::-1], fitted["position"], atol=1e-9)
    assert "warning" not in messages

    FEATURES.set_axis(["a", "b", "c"], axis=1).iloc[:, ::-1].to_csv("renamed.csv", index=False)
    np.testing.assert_allclose(run("project model renamed.csv --columns a,b,c")[0]["position"], fitted["position"])


def test_sparse_input_saves_its_names(run):
    cells = anndata.AnnData(sparse.csr_matrix(ARC.X), var=pd.DataFrame(index=["x", "y", "z"]))
    cells.write_h5ad("cells.h5ad")
    fitted, _ = run("fit cells.h5ad --pin-start 1 --save model")
    assert subcurve.load("model").feature_names_in_.tolist() == ["x", "y", "z"]
    np.testing.assert_allclose(run("project model arc.csv")[0]["position"], fitted["position"], atol=1e-9)


@pytest.mark.parametrize(
    "model", [PrincipalCurve(), SubspaceCurve(), KernelSubspace(sigma=1), CurveDecomposition(n_linear=1, n_dims=2)]
)
def test_project_takes_every_estimator_without_names(run, model):
    model.fit(ARC.X).save("model")
    result, messages = run("project model bare.csv")
    np.testing.assert_allclose(result[model.get_feature_names_out()], model.transform(ARC.X), atol=1e-9)
    assert "Matched in order" in messages


def test_report(run):
    run("fit arc.csv --ignore time --report page.html --colour stage -o out.csv")
    with open("page.html", encoding="utf-8") as page:
        assert "Used 150 of 150 rows" in page.read()
    assert files() == ["out.csv", "page.html"]


def test_a_fork_becomes_a_tree_unless_a_curve_is_asked_for(run):
    data = datasets.make_tree(400, n_noise=1)
    pd.DataFrame(data.X).add_prefix("x").assign(root=data.position < 0.05).to_csv("fork.csv", index=False)
    result, _ = run("fit fork.csv --start root=True --save model --curve-out points.csv --report page.html")
    tree = subcurve.load("model")
    assert " ".join(result).endswith("beyond_end membership branch lineage_0 lineage_1")
    assert spearmanr(result["position"], data.position)[0] > 0.95
    vars(tree).pop("feature_names_in_")
    np.testing.assert_array_equal(result["branch"], tree.predict(data.X))
    np.testing.assert_allclose(result[["lineage_0", "lineage_1"]], tree.predict_proba(data.X), atol=1e-6)
    pd.testing.assert_frame_equal(run("project model fork.csv")[0], result)
    ends = pd.read_csv("points.csv").groupby("lineage")["position"].max()
    np.testing.assert_allclose(ends, tree.branches_.query("lineage >= 0")["end"])
    for option in ("--open", "--reverse"):
        assert "branch" not in run(f"fit fork.csv {option}")[0]
    run("fit fork.csv --tips 4 --save model")
    assert subcurve.load("model").n_tips_ == 4


def test_a_thick_tree_is_fitted_as_one_without_being_asked_for(run):
    pd.DataFrame(shapes.thick_fork(np.random.default_rng(0))[0]).add_prefix("x").to_csv("thick.csv", index=False)
    assert run("fit thick.csv")[0]["branch"].nunique() == 3


def test_a_tree_with_other_tips_than_asked_is_said_even_when_quiet(run, monkeypatch):
    monkeypatch.setattr(SubspaceTree, "n_tips_", 2)
    assert "2 ends, not the 3" in run("fit bare.csv --tips 3 -q")[1]


def test_batches_covariates_and_errors_reach_the_fit_and_the_projection(run):
    rng = np.random.default_rng(0)
    batch, depth, errors = np.arange(150) % 2, rng.normal(size=150), rng.uniform(0, 0.1, (150, 3)) * [1, 1, 0]
    X = FEATURES + batch[:, None] * [0.5, 0.7, 0] + depth[:, None] * [0, 0.2, 0.3]
    X.assign(plate=batch, depth=depth, x_sd=errors[:, 0], y_sd=errors[:, 1]).to_csv("known.csv", index=False)
    pd.DataFrame(errors, columns=list("xyz")).iloc[:, ::-1].to_csv("errors.csv", index=False)
    expected = SubspaceCurve().fit_transform(X.to_numpy(), batch=batch, covariates=depth, errors=errors)[:, 0]
    known = "known.csv --batch plate --covariate depth --errors"
    for line in (
        f"fit {known} {{}}_sd --save model",
        f"project model {known} {{}}_sd",
        f"project model {known} errors.csv",
    ):
        result, messages = run(line)
        np.testing.assert_allclose(result["position"], expected, atol=1e-6)
        assert "3 features" in messages


def test_errors_for_other_rows_are_refused(capsys):
    pd.read_csv("arc.csv", dtype=str)[::-1].to_csv("turned.csv", index=False)
    FEATURES[:5].to_csv("short.csv", index=False)
    for name, message in (("turned.csv", "differ in"), ("short.csv", "has 5 rows")):
        assert main(["fit", "arc.csv", "--ignore", "time", "--errors", name]) == 1
        assert message in capsys.readouterr().err


def test_dates_come_back_as_dates(run):
    dates = pd.Timestamp("2024-03-01") + pd.to_timedelta(np.round(100 * ARC.position), "D")
    FEATURES.assign(when=dates.where(np.arange(150) % 2 == 0)).to_csv("dated.csv", index=False)
    fitted = run("fit dated.csv --time when --save model")[0]["predicted_time"]
    assert (pd.to_datetime(fitted) - dates).abs().median() < pd.Timedelta(days=4)
    assert run("project model bare.csv")[0]["predicted_time"].equals(fitted)


def test_a_period_gives_the_time_of_day(run):
    hours = np.random.default_rng(0).uniform(0, 72, 150)
    ring = pd.DataFrame({"x": np.cos(hours * np.pi / 12), "y": np.sin(hours * np.pi / 12)}) + ARC.X[:, 2:] / 3
    ring.assign(when=pd.Timestamp("2024-03-01") + pd.to_timedelta(hours, "h")).to_csv("ring.csv", index=False)
    predicted = pd.to_timedelta(run("fit ring.csv --time when --period 24h")[0]["predicted_time"]) / pd.Timedelta("1h")
    assert np.median(np.abs(predicted - hours % 24)) < 0.5
    assert main(["fit", "ring.csv", "--time", "when", "--period", "24"]) == 1


def test_points_and_offsets_of_a_circle(run):
    rng = np.random.default_rng(0)
    angle, radius = rng.uniform(0, 2 * np.pi, 600), rng.normal(10, 0.3, 600)
    circle = pd.DataFrame({"x": radius * np.cos(angle), "width": radius * np.sin(angle), "angle": angle})
    circle.to_csv("circle.csv", index=False)
    result, _ = run("fit circle.csv --plain --closed --orient angle --curve-out points.csv")
    points = pd.read_csv("points.csv")
    assert " ".join(points) == "position curvature width x width.1 tangent_x tangent_width"
    np.testing.assert_allclose(points[["curvature", "width"]].median(), [0.1, 0.3], rtol=0.15)
    np.testing.assert_allclose(points["tangent_width"], points["x"] / 10, atol=0.1)
    np.testing.assert_allclose(result["offset"], 10 - radius, atol=0.2)


def test_genes_are_named_after_a_fit_on_components(run):
    genes = np.c_[ARC.position, np.zeros(150)] + np.random.default_rng(0).normal(0, 0.1, (150, 2))
    cells = anndata.AnnData(genes, var=pd.DataFrame(index=["Gata1", "=Actb"]), obsm={"X_pca": ARC.X.copy()})
    cells.obsm["X_pca"][3] = np.nan
    cells.write_h5ad("cells.h5ad")
    run("fit cells.h5ad --use-rep X_pca --associations genes.csv --report page.html")
    found = pd.read_csv("genes.csv", index_col=0)["q_value"]
    assert found["Gata1"] < 1e-3 < 0.05 < found["'=Actb"]
    with open("page.html", encoding="utf-8") as page:
        assert "Gata1" in page.read()


@pytest.mark.parametrize(
    ("option", "remedy"), [("--ignore clock --start {middle}", "--tree"), ("--orient clock", "--time")]
)
def test_a_failed_orientation_is_said_even_when_quiet(run, option, remedy):
    middle = np.abs(ARC.position - 0.45).argmin() + 1
    FEATURES.assign(clock=np.random.default_rng(0).normal(size=150)).to_csv("clock.csv", index=False)
    line = f"fit clock.csv {option.format(middle=middle)}"
    assert "warning" in run(f"{line} -q")[1]
    assert remedy in run(line)[1]
    if remedy == "--tree":
        assert spearmanr(run(f"{line} --tree")[0]["position"], np.abs(ARC.position - 0.45))[0] > 0.9


def test_an_angle_that_wraps_is_named(run):
    pd.DataFrame({"latitude": 10 * ARC.X[:, 1], "longitude": (355 + 30 * ARC.X[:, 0]) % 360}).to_csv("track.csv")
    assert "differ most in 'longitude'" in run("fit track.csv")[1]


def test_compare_leaves_out_rows_with_gaps(run):
    FEATURES.assign(x=FEATURES["x"].where(np.arange(150) < 40)).to_csv("gaps.csv", index=False)
    assert "Used 40 of 150 rows" in run("compare gaps.csv --open")[1]


def test_compare(run):
    scores, messages = run("compare arc.csv --open --ignore time --groups stage")
    assert "PCA" in scores.iloc[:, 0].tolist()
    assert subcurve.diagnostics.COMPARISON_NOTE in messages


def test_demo(capsys):
    assert main(["demo", "--draws", "3"]) == 0
    lines = capsys.readouterr().out.splitlines()[1:7]
    order = np.reshape([float(line.split()[-6]) for line in lines], (2, 3))
    assert (order[:, 0] < 0.8).all()
    assert (order[:, 1:] > 0.95).all()
    assert files() == ["subcurve-demo.png"]


def test_demo_scores():
    truth = np.linspace(0, 1, 100, endpoint=False)
    assert curve_error(np.c_[truth, 0 * truth + 2], np.c_[truth, 0 * truth]) == pytest.approx(2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv", "Cannot read 'absent.csv'"),
        ("fit arc.csv -o ./arc.csv", "also an input"),
        ("fit arc.csv --report arc.csv", "also an input"),
        ("fit absent.csv -o out --save ./out", "the same file"),
        ("fit absent.csv --save nowhere/model", "folder does not exist"),
        ("fit absent.csv -o .", "names a folder"),
        ("fit arc.csv --df 1", "df must be"),
        ("fit arc.csv --sigma 1", "--method eigenvalue"),
        ("fit arc.csv --plain --n-dims 2", "no subspace"),
        ("fit arc.csv --closed --pin-start 1", "no ends"),
        ("fit arc.csv --pin-end 1 --reverse", "fixes the direction"),
        ("fit arc.csv --tips 3 --plain", "--plain applies only to a curve"),
        ("fit arc.csv --tree --reverse", "--reverse applies only to a curve"),
        ("fit arc.csv --period 24", "Give that column"),
        ("fit arc.csv --time time --period 24h", "a positive number"),
        ("fit arc.csv --covariate stage", "use --batch"),
        ("fit arc.csv --errors {}_sd", "such as 'x_sd'"),
        ("fit arc.csv --errors absent.csv", "--errors takes a file"),
        ("fit arc.csv --errors bare.csv --curve-out bare.csv", "also an input"),
        ("project named arc.csv --batch stage", "without batches"),
        ("project named arc.csv --covariate time", "with 0 covariates"),
        ("fit arc.csv --colour stage", "Add --report"),
        ("fit arc.csv --orient tiem", "(--orient). Did you mean 'time'"),
        ("fit arc.csv --orient stage", "holds text"),
        ("fit arc.csv --start 151", "only 150"),
        ("fit arc.csv --start stage=erly", "'early'"),
        ("fit arc.csv --weights x", "missing or negative in data row"),
        ("fit arc.csv --ignore \x1b[2J", r"\x1b[2J"),
        ("project named arc.csv -o named", "also an input"),
        ("project named arc.csv --transpose", "needed by the model"),
        ("project unnamed arc.csv", "needs 3 columns, and the table gives 4"),
        ("project unnamed bare.csv --interval 0.9", "model of one curve"),
        ("project arc.csv named", "arc.csv"),
        ("demo -o demo.csv", "Cannot draw"),
    ],
)
def test_errors_are_one_line(line, message, capsys):
    KernelSubspace(sigma=1).fit(FEATURES).save("named")
    KernelSubspace(sigma=1).fit(ARC.X).save("unnamed")
    assert main([*line.split(), "-q"]) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), files()) == ("", 1, ["named", "unnamed"])
    assert message in err
    assert "Unexpected" not in err


@pytest.mark.parametrize("option", ["--df x", "--interval 90", "--start 0", "--closed --open", "--\x1b"])
def test_wrong_options(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "arc.csv", *option.split()])
    assert capsys.readouterr().err.removesuffix("\n").isprintable()


def test_a_warning_is_one_plain_line(run, monkeypatch):
    monkeypatch.setattr(SubspaceCurve, "reverse", lambda self: warnings.warn("two\nlines\a", stacklevel=1) or self)
    assert run("fit bare.csv --reverse -q")[1] == "subcurve: warning: two lines\\x07\n"


def test_progress_only_on_a_terminal(run, monkeypatch):
    assert "searching" not in run("fit bare.csv")[1]
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "searching" in run("fit bare.csv")[1]


def test_version_and_help_load_no_numerical_library():
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "--version"], capture_output=True)
    assert done.stdout.decode().strip() == f"subcurve {subcurve.__version__}"
    assert b"numpy" not in done.stderr


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_writing_keeps_the_old_file(number, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    # The signal arrives when the new file is written but not yet in place.
    script = f"""
import os, signal, subcurve.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
os.fsync = lambda _: signal.raise_signal({int(number)})
subcurve.cli.main(["fit", "bare.csv", "-q", "-o", "out.csv"])"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (-number, b"")
    assert (files(), (tmp_path / "out.csv").read_text()) == (["out.csv"], "old")


@posix_only
def test_a_closed_pipe_is_silent_and_keeps_the_model():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "fit", "bare.csv", "-q", "--save", "model"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr, files()) == (141, b"", ["model"])


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk(capsys):
    assert main(["fit", "bare.csv", "-q", "-o", "/dev/full"]) == 1
    assert capsys.readouterr().err == "subcurve: error: No space left on device: '/dev/full'.\n"
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, "fit", "bare.csv", "-q"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"subcurve: error: No space left on device.\n")
