"""`subcurve fit`."""

import copy
import warnings
from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from subcurve.cli.console import inform, shows_progress
from subcurve.cli.files import check_outputs
from subcurve.cli.hints import one_column_hint
from subcurve.cli.inputs import known_of, read_input, split_errors, threads_of
from subcurve.cli.results import deliver, place_rows
from subcurve.cli.rows import chosen_rows, mean_of_rows, weights_in
from subcurve.cli.times import period_of, times_in
from subcurve.diagnostics.verdict import describe_fit
from subcurve.estimators.curves import PrincipalCurve, SubspaceCurve
from subcurve.estimators.fitted_skeleton import FittedSkeleton
from subcurve.estimators.tree import SubspaceTree
from subcurve.io.messages import counted
from subcurve.io.tables import Table


def run(args: Namespace) -> None:
    _refuse_conflicts(args)
    further = {"--report": args.report, "--associations": args.associations, "--curve-out": args.curve_out}
    check_outputs({"-o": args.output, "--save": args.save, **further}, args.table, args.errors)
    table, errors = split_errors(args, read_input(args))
    inform(args, table.summary())
    known = known_of(args, table, errors)
    time, by = times_in(table, args.time, "--time"), times_in(table, args.orient, "--orient")
    model = _fit(args, table, known, time, by)
    results = place_rows(model, table, known, args.interval)

    # The files come first, so that `| head` does not cost them.
    if args.save is not None:
        _save(model, table, args)
    if any(further.values()):
        from subcurve.cli.further import write_further  # These import much that a plain fit does not need.

        write_further(args, model, table, known)
    deliver(args, table, results, *([] if args.quiet else _summary(model, table, results["position"])))


def _curve_options(args: Namespace) -> list[str]:
    """The options given that mean nothing for a tree."""
    given = {
        "--open": args.closed is False,
        "--closed": args.closed is True,
        "--plain": args.plain,
        "--method": args.method != "auto",
        "--init": args.init != "auto",
        "--pin-start": args.pin_start is not None,
        "--pin-end": args.pin_end is not None,
        "--period": args.period is not None,
        "--reverse": args.reverse,
    }
    return [option for option, is_given in given.items() if is_given]


def _refuse_conflicts(args: Namespace) -> None:
    pinned = args.pin_start is not None or args.pin_end is not None
    oriented = args.orient is not None or args.start is not None
    is_loop = args.closed is True or args.period is not None
    if (args.tree or args.tips) and (options := _curve_options(args)):
        raise ValueError(f"{options[0]} applies only to a curve. Leave out either that, or --tree and --tips.")
    if args.period is not None and (args.time is None or args.closed is False):
        raise ValueError("--period makes a loop of the times in --time. Give that column, and leave out --open.")
    if args.plain and (args.n_dims, args.method, args.sigma) != ("auto",) * 3:
        raise ValueError("--plain fits no subspace, so --n-dims, --method and --sigma do not apply.")
    if args.sigma != "auto" and args.method != "eigenvalue":
        raise ValueError("--sigma is the kernel width of --method eigenvalue. Add that, or leave --sigma out.")
    if pinned and is_loop:
        raise ValueError("A loop has no ends to pin. Use --start to set where its positions begin.")
    if pinned and (oriented or args.reverse):
        raise ValueError("A pinned end fixes the direction, so --orient, --start and --reverse do not apply.")
    if args.orient is not None and args.start is not None and not is_loop:
        raise ValueError("--orient and --start go together only with --closed. Either one directs an open curve.")
    if args.colour is not None and args.report is None:
        raise ValueError("--colour applies to the report. Add --report FILE.")


def _fit(args: Namespace, table: Table, known: dict[str, Any], time: Any, by: Any) -> FittedSkeleton:
    start = None if args.start is None else chosen_rows(table, args.start, "--start")
    given = {"sample_weight": weights_in(table, args.weights), "groups": table.kept.get(args.groups), **known}
    given |= {"time": time, "period": period_of(args.period, time)}
    model: Any = None
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # It names Python's settings.
        if not args.tree and not args.tips:
            model = _curve(args, table).fit(table.values, **given)
        if model is None or (model.shape_ == "tree" and not _curve_options(args)):
            model = SubspaceTree(args.tips or "auto", args.n_dims, **_settings(args)).fit(table.values, **given)
    if not model.converged_:
        message = f"The fit had not settled after {counted(model.max_iter, 'round')}. Raise --max-iter, or lower --df."
        warnings.warn(message, ConvergenceWarning, stacklevel=1)
    if args.tips and model.n_tips_ != args.tips:
        warnings.warn(f"The tree has {model.n_tips_} ends, not the {args.tips} that --tips asks for.", stacklevel=1)
    if by is not None or start is not None:
        model.orient(table.values, by=by, start=start, **known)
    return model.reverse() if args.reverse else model


def _curve(args: Namespace, table: Table) -> PrincipalCurve | SubspaceCurve:
    model = PrincipalCurve() if args.plain else SubspaceCurve(args.n_dims, method=args.method, sigma=args.sigma)
    return model.set_params(
        closed=args.closed,
        init=args.init,
        start=mean_of_rows(table, args.pin_start, "--pin-start"),
        end=mean_of_rows(table, args.pin_end, "--pin-end"),
        **_settings(args),
    )


def _settings(args: Namespace) -> dict[str, Any]:
    """Those that curves and trees share. One left out keeps the estimator's own default."""
    settings = {
        "df": args.df,
        "standardize": args.standardize,
        "max_iter": args.max_iter,
        "random_state": args.seed,
        "n_jobs": threads_of(args),
        "verbose": shows_progress(args),
    }
    return {name: value for name, value in settings.items() if value is not None}


def _summary(model: FittedSkeleton, table: Table, position: np.ndarray) -> list[str]:
    return [describe_fit(model, table.feature_names), *one_column_hint(table, position, model.scaling_)]


def _save(model: FittedSkeleton, table: Table, args: Namespace) -> None:
    """Fitting on a data frame would carry the names too, but at the price of a copy, and not for sparse input."""
    named = copy.copy(model).set_params(verbose=False, n_jobs=args.jobs)
    named.feature_names_in_ = np.array(table.feature_names, dtype=object)
    named.save(args.save)
