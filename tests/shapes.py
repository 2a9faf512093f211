"""Seeded tables whose right answer is known. Each case fits an estimator to one, and says whether it came out right."""

import numpy as np
from support import order, points_along, rotation

from subcurve import SubspaceTree, datasets


def half_circle(rng, n=600, sd=0.06, t=None):
    t = rng.uniform(0, np.pi, n) if t is None else t
    return np.c_[np.cos(t), np.sin(t)] + rng.normal(size=(len(t), 2)) * np.reshape(sd, (-1, 1)), t


def noisy(points, sd, rng, n_more=0):
    table = np.pad(points, ((0, 0), (0, n_more)))
    return (table + rng.normal(0, sd, table.shape)) @ rotation(table.shape[1])


def follows(model, X, truth, closed=False, least=0.95):
    """`truth` is for the first rows."""
    return model.closed_ == closed and order(model.transform(X)[: len(truth)], truth, closed) > least


def findings(model):
    return model._fitted().judged.findings


def most_rows_in_one_state(estimator, rng):
    X, t = half_circle(rng, t=np.r_[rng.uniform(0, np.pi, 60), np.zeros(540)])
    model = estimator().fit(X)
    return model.curved_ and follows(model, X, t[:60])


def gap(estimator, rng):
    u = rng.random(800)
    u = u[np.abs(u - rng.uniform(0.45, 0.55)) > 0.075]
    angle = 3 * np.pi * (u - 0.5)
    X = noisy(np.c_[np.sin(angle), np.sign(angle) * (np.cos(angle) - 1)], 0.06, rng)
    model = estimator().fit(X)
    return follows(model, X, u) and 0.1 < findings(model).get("gap_share", 0) < 0.2


def open_circle_among_strays(estimator, rng):
    X, t = half_circle(rng, t=rng.uniform(0, 1.6 * np.pi, 600))
    X = np.r_[X, rng.uniform(-1.3, 1.3, (66, 2))]
    return follows(estimator().fit(X), X, t)


def nearly_a_circle(estimator, rng):
    X, t = half_circle(rng, sd=0.1, t=rng.uniform(0, 1.8 * np.pi, 300))
    return follows(estimator().fit(X), X, t, least=0.9)


def two_turns(estimator, rng):
    t = rng.uniform(0, 4 * np.pi, 600)
    X = noisy((1 + t / 8)[:, None] * np.c_[np.cos(t), np.sin(t)], 0.06, rng)
    return follows(estimator().fit(X), X, t)


def small_loop(estimator, rng):
    hour = np.arange(24) / 24
    X = np.cos(2 * np.pi * (hour[:, None] - rng.random(500))) + rng.normal(0, 1.5, (24, 500))
    model = estimator().fit(X)
    return model.shape_ == "loop" and follows(model, X, hour, closed=True)


def unrelated_group(estimator, rng):
    X = np.r_[np.c_[half_circle(rng)[0], rng.normal(0, 0.06, 600)], rng.normal([0, 0.5, 4], 0.2, (150, 3))]
    model = estimator().fit(X)
    outlier = model.project(X).outlier
    return (
        outlier[600:].all() and outlier[:600].mean() < 0.03 and model.length_ < 1.25 * np.pi and model.shape_ == "curve"
    )


def thick_tube(estimator, rng):
    t, around = rng.uniform(0, np.pi, 2000), rng.uniform(0, 2 * np.pi, 2000)
    radius = 12 + 2 * np.cos(around)
    X = noisy(np.c_[radius * np.cos(t), radius * np.sin(t), 2 * np.sin(around)], 0.1, rng)
    return abs(estimator().fit(X).length_ / (12 * np.pi) - 1) < 0.15


def crossing(estimator, rng):
    t = rng.uniform(-1.5, 1.5, 800)
    X = noisy(np.c_[t**2, t**3 - t], 0.03, rng)
    return follows(estimator().fit(X), X, t, least=0.9)


def noise_that_varies(estimator, rng):
    t = np.sort(rng.uniform(0, np.pi, 4000))
    X, _ = half_circle(rng, sd=0.02 + 0.15 * t / np.pi, t=t)
    model = estimator().fit(X)
    truth, (low, high) = model.transform(np.c_[np.cos(t), np.sin(t)])[:, 0], model.position_interval(X).T
    return (np.abs(((low <= truth) & (truth <= high)).reshape(4, -1).mean(axis=1) - 0.9) <= 0.05).all()


def long_road(estimator, rng):
    u = rng.random(3000)
    X = noisy(np.c_[80 * u, 2 * np.sin(40 * np.pi * u)], 0.03, rng, 2)
    model = estimator().fit(X)
    return follows(model, X, u) and model.df_ > 250 and abs(model.length_ / 184 - 1) < 0.1


def torus_knot(estimator, rng):
    a = rng.uniform(0, 2 * np.pi, 2000)
    radius = 2 + np.cos(7 * a)
    X = noisy(np.c_[radius * np.cos(3 * a), radius * np.sin(3 * a), np.sin(7 * a)], 0.05, rng, 2)
    return follows(estimator().fit(X), X, a, closed=True)


def half_clutter(estimator, rng):
    data = datasets.make_curve("sinusoid", 700, random_state=rng)
    X = np.r_[data.X, rng.uniform([-2.5, -5], [2.5, 5], (700, 2))]
    model = estimator().fit(X)
    outlier, far = model.project(X).outlier, np.linalg.norm(X[:, None] - data.curve, axis=2).min(axis=1) > 1.5
    return follows(model, X, data.position) and outlier[far].mean() > 0.9 and outlier[:700].mean() < 0.1


def behind_many_loud_columns(estimator, rng):
    data = datasets.make_curve("arc", 600, n_noise=70, rotate=True, random_state=rng)
    return follows(estimator().fit(data.X), data.X, data.position)


def hidden_plane(estimator, rng):
    data = datasets.make_curve(
        "ellipse", 400, n_noise=8, noise_scale=np.geomspace(0.1, 5, 8), rotate=True, random_state=rng
    )
    model = estimator().fit(data.X)
    return follows(model, data.X, data.position, closed=True) and model.n_dims_ == 2


def gradient_beside_a_loud_column(estimator, rng):
    u = rng.random(400)
    X = np.c_[u[:, None] * rng.uniform(0.7, 1.3, 5) + rng.normal(0, 0.1, (400, 5)), rng.normal(0, 3, 400)]
    model = estimator().fit(X)
    return follows(model, X, u) and model.scaling_ == "columns"


def huge_column(estimator, rng):
    X, t = half_circle(rng)
    X = np.c_[X, rng.uniform(1.6e9, 1.7e9, 600)]
    model = estimator().fit(X)
    return follows(model, X, t) and model.scaling_ == "columns" and np.ptp(points_along(model)[:, 0]) > 1.9


def rare_end_of_a_gradient(estimator, rng):
    u = np.r_[rng.uniform(0, 0.6, 190), np.linspace(0.62, 1, 10)]
    X = np.c_[10 + 60 * u, 60 - 50 * u, 30 - 10 * u, 20 * np.maximum(u - 0.6, 0)] + rng.normal(
        0, [2, 2, 2, 0.3], (200, 4)
    )
    placed = estimator().fit(X).project(X)
    return (
        order(placed.position, u) > 0.95
        and order(placed.position[190:], u[190:]) > 0.9
        and placed.outlier[190:].sum() <= 1
    )


def foreign_rows(estimator, rng):
    X = noisy(half_circle(rng, 1200, sd=0)[0], 0.05, rng, 28)
    model = estimator().fit(X[:600])
    new = model.project(X[600:])
    return new.outlier.mean() < 0.03 and model.project(2 * X[600:] - new.point).outlier.mean() > 0.9


def raw_counts(estimator, rng):
    u = rng.random(300)
    shares = np.exp(-(((u[:, None] - rng.uniform(-0.1, 1.1, 40)) / 0.35) ** 2)) + 0.02
    X = rng.poisson(shares / shares.sum(axis=1, keepdims=True) * rng.lognormal(6, 0.8, (300, 1)))
    model = estimator().fit(X)
    totals = model.project(X).point.sum(axis=1)
    return follows(model, X, u) and model.scaling_ == "abundance" and np.allclose(totals, X.sum(axis=1))


def fork(estimator, rng):
    data = datasets.make_tree(600, random_state=rng)
    model = estimator().fit(data.X)
    flagged = sorted(model.project(data.X).outlier[data.branch == branch].mean() for branch in range(3))
    return model.shape_ == "tree" and flagged[1] < 0.1 and flagged[2] > 0.7


def wrapped_angle(estimator, rng):
    u = rng.random(400)
    model = estimator().fit(np.c_[5 * np.sin(3 * u), (325 + 60 * u) % 360] + rng.normal(0, 0.2, (400, 2)))
    return model.shape_ == "groups" and (findings(model)["groups"], findings(model)["group_column"]) == (2, 1)


def blobs(estimator, rng):
    X = (6 * np.eye(8))[rng.integers(4, size=600)] * 2 + rng.normal(size=(600, 8))
    return estimator().fit(X).shape_ == "groups"


def filled_triangle(estimator, rng):
    model = estimator().fit(rng.dirichlet([1, 1, 1], 600))
    return model.shape_ == "cloud" and model.df_ <= 6


def bowl(estimator, rng):
    floor = rng.uniform(-1, 1, (600, 2))
    return estimator().fit(noisy(np.c_[floor, np.square(floor).sum(axis=1)], 0.03, rng)).shape_ == "cloud"


def small_noise_table(estimator, rng):
    return not estimator().fit(rng.normal(size=(30, 6)) * np.geomspace(0.3, 3, 6)).curved_


def heavy_tailed_noise(estimator, rng):
    return not estimator().fit(rng.standard_t(3, (500, 6)) @ rotation(6)).curved_


def thick_arc(estimator, rng):
    model = estimator().fit(half_circle(rng, 300, 0.2)[0])
    return model.length_ < 1.3 * np.pi and model.df_ <= 9 and model.shape_ == "curve" and model.n_iter_ > 1


def plain_arc(estimator, rng):
    model = estimator().fit(half_circle(rng, 300, 0.05)[0])
    return model.df_ <= 9 and model.shape_ == "curve"


def clusters_on_a_gradient(estimator, rng):
    """Cell types that follow each other along a gradient, and differ much in other ways too."""
    kind = rng.integers(14, size=600)
    u = kind + rng.normal(0, 0.4, 600)
    X = np.c_[0.6 * u, rng.normal(size=(14, 2))[kind]] + rng.normal(0, 0.2, (600, 3))
    return order(estimator().fit_transform(X), u) > 0.85


def thin_detail(estimator, rng):
    """A thick bent gradient, and beside it a quiet ring that has nothing to do with it."""
    X, t = half_circle(rng, 600, 0.15)
    X = np.c_[X, half_circle(rng, 600, 0.15, rng.uniform(0, 2 * np.pi, 600))[0] / 20]
    return follows(estimator().fit(X), X, t)


def turning_object(estimator, rng):
    """Few rows round a loop with many harmonics, as in pictures of a toy."""
    t, k = 2 * np.pi * np.arange(72) / 72, np.arange(1, 13)
    X = np.cos(t[:, None, None] * k + rng.uniform(0, 7, (12, 40)).T) @ (np.where(k == 2, 1.5, 1) / k)
    model = estimator(closed=True).fit(X := X + rng.normal(0, 0.01, X.shape))
    return follows(model, X, t, closed=True) and model.project(X).outlier.mean() < 0.1


def depth_profile(estimator, rng):
    """Most rows lie on a small hook, and the others are strung out along a wide bend."""
    u = rng.random(800)
    shallow = np.exp(-u / 0.08)
    X = np.c_[np.sin(5 * u**0.7), 4 * shallow, 3 * np.sin(7 * shallow) * shallow, u]
    X += rng.normal(size=X.shape) * (0.005 + 0.1 * shallow[:, None])
    return follows(estimator().fit(X), X, u)


def rare_species_with_a_pattern(estimator, rng):
    u, other = rng.random((2, 600))
    common = np.exp(-(((u[:, None] - rng.random(30)) / 0.4) ** 2) + rng.normal(0, 0.8, (600, 30)) - 3)
    rare = np.exp(-(((other[:, None] - np.linspace(0, 1, 3)) / 0.3) ** 2))
    common *= rng.random(common.shape) < 0.55
    X = np.c_[common / common.sum(axis=1, keepdims=True), 0.03 * rare]
    return follows(estimator().fit(X), X, u, least=0.8)


def spiral_with_gaps(estimator, rng):
    u = rng.random(600)
    u = u[(4 * u) % 1 > 0.15]
    X = noisy(np.c_[np.cos(8 * u) * (1 - u / 2), 0.4 * np.sin(8 * u) * (1 - u / 2), 0.1 * u], 0.004, rng)
    return follows(estimator().fit(X), X, u)


def _ellipse_beside(others, estimator, rng):
    t = rng.uniform(0, 2 * np.pi, 600)
    ellipse = np.c_[np.cos(t), 0.5 * np.sin(t)] + rng.normal(0, 0.06, (600, 2))
    X = np.c_[ellipse, others * np.exp(rng.uniform(-2.3, 1.6, 6))] @ rotation(8)
    return follows(estimator().fit(X), X, t, closed=True)


def ellipse_beside_skewed_columns(estimator, rng):
    return _ellipse_beside(rng.lognormal(size=(600, 6)), estimator, rng)


def ellipse_beside_two_batches(estimator, rng):
    others = 0.03 * rng.normal(size=(600, 6)) + np.eye(6)[0] * rng.integers(2, size=(600, 1))
    return _ellipse_beside(others, estimator, rng)


def slit_narrower_than_the_noise(estimator, rng):
    X, t = half_circle(rng, sd=0.08, t=rng.uniform(0, 2 * np.pi, 800))
    kept = np.abs(np.arctan2(X[:, 1], X[:, 0])) > 0.06
    return follows(estimator().fit(X[kept]), X, t, closed=True)


def thick_fork(rng, n=600):
    """Three bent limbs in ten columns, with the position of each row and the number of tips."""
    limb, along = rng.integers(3, size=n), rng.random(n)
    bend = np.eye(10)[limb] * 9 * along[:, None] + np.eye(10)[limb + 3] * 8 * (along * (1 - along))[:, None]
    X = (bend + rng.normal(size=(n, 10)) * rng.lognormal(0, 0.2, (n, 1))) @ rotation(10)
    return X, np.where(limb == 0, 1 - along, 1 + along), 3


def three_thick_limbs(estimator, rng):
    return SubspaceTree().fit(thick_fork(rng)[0]).n_tips_ == 3


def arc_with_a_quiet_limb(rng):
    """A thick arc, from whose middle a few rows lead off."""
    t, off = rng.uniform(0, np.pi, 600), np.where(np.arange(600) < 50, rng.uniform(2, 9, 600), 0)
    t[:50] = np.pi / 2
    return np.c_[9 * np.cos(t), 9 * np.sin(t), 3 * np.sin(2 * t), off, np.zeros((600, 6))] + rng.normal(size=(600, 10))


def short_limb_in_quiet_columns(estimator, rng):
    return SubspaceTree().fit(arc_with_a_quiet_limb(rng)).n_tips_ == 3


def graves(estimator, rng):
    """Which of many short-lived types each of a few graves holds. Some hold far more than others."""
    u, born = rng.random(60), rng.uniform(-0.05, 1.05, 70)
    X = 1.0 * (rng.random((60, 70)) < np.exp(-(((u[:, None] - born) / 0.09) ** 2)) * rng.uniform(0.1, 1, 70))
    return follows(estimator().fit(X[X.any(axis=1)]), X[X.any(axis=1)], u[X.any(axis=1)], least=0.9)


def times_along_a_thick_wave(estimator, rng):
    t = rng.random(400)
    X = np.cos(np.outer(t, [5, 8, 11, 14]) + 6 * rng.random(4)) + rng.normal(0, 0.5, (400, 4))
    model = estimator().fit(X, time=np.where(np.arange(400) < 200, np.floor(8 * t), np.nan))
    return model.curved_ and order(model.transform(X)[200:], t[200:]) > 0.83


def tight_groups_along_an_axis(estimator, rng):
    """Time points whose rows are nearly alike, and which differ in many ways besides time."""
    kind = rng.integers(12, size=300)
    X = np.c_[0.55 * kind, rng.normal(size=(12, 5))[kind]] + rng.normal(0, 0.08, (300, 6))
    return order(estimator().fit_transform(X), kind) > 0.85


def mixtures_of_three(estimator, rng):
    """A faint fork in a plane, among columns of noise as wide as its own."""
    limb, along = rng.integers(3, size=600), rng.random(600)
    angle = 2 * np.pi * limb / 3
    X = noisy(6 * along[:, None] * np.c_[np.cos(angle), np.sin(angle)], 1.0, rng, 8)
    model = SubspaceTree().fit(X)
    return (model.n_tips_, model.n_dims_, model.cv_results_["chosen"].sum()) == (3, 2, 1)
