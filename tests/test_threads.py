"""Work that is shared between threads gives what one thread gives."""

import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
from support import order, rotation

from subcurve import SubspaceCurve, SubspaceTree, datasets
from subcurve.blocks.threads import in_threads
from subcurve.caching import cached_property
from subcurve.io.output import write_results
from subcurve.io.tables import read_table


@pytest.mark.parametrize(
    ("estimator", "make"), [(SubspaceCurve, partial(datasets.make_curve, "arc")), (SubspaceTree, datasets.make_tree)]
)
def test_a_wide_search_does_not_depend_on_the_threads(estimator, make):
    data, rng = make(n_samples=1200, n_noise=3), np.random.default_rng(0)
    X = np.c_[data.X, rng.normal(0, 0.05, (1200, 105))] @ rotation(110)
    one, three = (estimator(n_jobs=n_jobs).fit(X).orient(X, by=data.position) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.transform(X), three.transform(X))
    np.testing.assert_equal(one.cv_results_, three.cv_results_)
    assert order(three.transform(X), data.position) > 0.95


def test_a_long_file_is_read_and_written_alike_on_any_threads(tmp_path):
    """It is long enough for several rounds of batches, and has text that only some tiles hold."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(150_000, 2)), columns=["x", "y"]).round(4)
    frame.loc[::40_000, "y"] = np.nan
    frame.assign(name=[f"row {row}" for row in frame.index]).to_csv(tmp_path / "in.csv", index=False, na_rep="NA")
    table = read_table(tmp_path / "in.csv", n_threads=2)
    np.testing.assert_array_equal(table.values, frame)
    write_results(table, {"twice": 2 * table.values[:, 0]}, tmp_path / "out.csv", n_threads=2)
    written = pd.read_csv(tmp_path / "out.csv", float_precision="round_trip")
    assert written["name"].tolist() == [f"row {row}" for row in frame.index]
    np.testing.assert_array_equal(written["twice"], 2 * frame["x"])


def test_tasks_run_side_by_side_and_come_back_in_order():
    both = threading.Barrier(2, timeout=30)
    assert in_threads(lambda task: (both.wait(), task)[1], range(6), 2) == list(range(6))


def test_a_task_may_share_out_work_of_its_own():
    assert in_threads(lambda n: sum(in_threads(abs, range(n), 3)), range(5), 3) == [0, 0, 1, 3, 6]


@pytest.mark.parametrize("in_caller", [False, True])
def test_an_error_on_any_thread_reaches_the_caller(in_caller):
    both, caller = threading.Barrier(2, timeout=30), threading.current_thread()

    def task(_):
        both.wait()
        if (threading.current_thread() is caller) == in_caller:
            raise KeyError("lost")

    with pytest.raises(KeyError, match="lost"):
        in_threads(task, range(2), 2)


def test_two_objects_work_out_a_cached_property_at_once():
    both = threading.Barrier(2, timeout=30)

    class Slow:
        @cached_property
        def arrival(self):
            return both.wait()

    objects = [Slow(), Slow()]
    arrivals = in_threads(lambda slow: slow.arrival, objects, 2)
    assert sorted(arrivals) == [0, 1]
    assert [slow.arrival for slow in objects] == arrivals
