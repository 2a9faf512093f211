"""Long, crowded and cluttered curves, tables that need scaling, and tables that are no curve at all."""

import numpy as np
import pytest
import shapes
from support import CURVES, arc

from subcurve import SubspaceCurve, datasets

FOR_BOTH = [
    shapes.most_rows_in_one_state,
    shapes.gap,
    shapes.open_circle_among_strays,
    shapes.two_turns,
    shapes.small_loop,
    shapes.unrelated_group,
    shapes.thick_tube,
    shapes.crossing,
    shapes.noise_that_varies,
    shapes.long_road,
    shapes.torus_knot,
    shapes.half_clutter,
]
IN_A_SUBSPACE = [
    shapes.behind_many_loud_columns,
    shapes.gradient_beside_a_loud_column,
    shapes.huge_column,
    shapes.rare_end_of_a_gradient,
    shapes.foreign_rows,
    shapes.raw_counts,
    shapes.fork,
    shapes.wrapped_angle,
    shapes.blobs,
    shapes.filled_triangle,
    shapes.bowl,
    shapes.clusters_on_a_gradient,
    shapes.thin_detail,
    shapes.depth_profile,
    shapes.spiral_with_gaps,
    shapes.rare_species_with_a_pattern,
]


@pytest.mark.parametrize("estimator", CURVES)
@pytest.mark.parametrize("case", FOR_BOTH)
def test_both_estimators_get_it_right(case, estimator):
    assert case(estimator, np.random.default_rng(0))


@pytest.mark.parametrize("case", IN_A_SUBSPACE)
def test_the_default_gets_it_right(case):
    assert case(SubspaceCurve, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("case", "seed"),
    [
        (shapes.turning_object, 4),
        (shapes.thick_tube, 1),
        (shapes.graves, 7),
        (shapes.mixtures_of_three, 0),
        (shapes.tight_groups_along_an_axis, 21),
        (shapes.short_limb_in_quiet_columns, 2),
        (shapes.times_along_a_thick_wave, 1),
        (shapes.ellipse_beside_skewed_columns, 2),
        (shapes.ellipse_beside_two_batches, 0),
        (shapes.slit_narrower_than_the_noise, 10),
    ],
)
def test_close_calls(case, seed):
    """On each of these draws, a wrong candidate scores about as well as the right one."""
    assert case(SubspaceCurve, np.random.default_rng(seed))


def test_membership_is_the_chance_of_being_no_clutter():
    rng = np.random.default_rng(0)
    X = np.r_[datasets.make_curve("arc", 2000).X, rng.uniform(-1.5, 1.5, (2000, 2))]
    membership = SubspaceCurve().fit(X).project(X).membership
    for low, high in [(0, 0.1), (0.1, 0.6), (0.6, 0.8), (0.8, 1)]:
        rows = np.flatnonzero((low <= membership) & (membership < high))
        assert np.mean(rows < 2000) == pytest.approx(membership[rows].mean(), abs=0.15)


def test_directions_that_were_not_searched_are_reported():
    rng = np.random.default_rng(0)
    assert shapes.findings(SubspaceCurve().fit(rng.normal(size=(80, 60)))) == {"searched": 20, "directions": 60}
    assert shapes.findings(SubspaceCurve().fit(rng.normal(size=(80, 6)))) == {}


@pytest.mark.parametrize(("standardize", "scaling"), [("auto", "none"), (True, "columns"), (False, "none")])
def test_a_plain_table_keeps_its_units_unless_told(standardize, scaling):
    X = 100 * arc()[0]
    model = SubspaceCurve(standardize=standardize).fit(X)
    assert model.scaling_ == scaling
    assert (model.length_ > 250) == (scaling == "none")


def test_ratings_are_not_taken_for_abundances():
    """Here the row's total is the gradient."""
    rng = np.random.default_rng(0)
    u = rng.random(300)
    model = SubspaceCurve().fit(X := np.clip(np.rint(1 + 6 * u[:, None] + rng.normal(size=(300, 12))), 1, 7))
    assert model.scaling_ == "none"
    assert shapes.follows(model, X, u)
