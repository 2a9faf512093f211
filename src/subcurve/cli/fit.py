"""`subcurve fit`."""

import copy
import os
import warnings
from argparse import Namespace

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from subcurve.cli.console import inform, shows_progress
from subcurve.cli.files import check_outputs, read_input
from subcurve.cli.hints import one_column_hint
from subcurve.cli.results import deliver, place_rows
from subcurve.cli.rows import chosen_rows, mean_of_rows, times_in, weights_in
from subcurve.diagnostics.verdict import describe_fit
from subcurve.estimators.curves import PrincipalCurve, SubspaceCurve
from subcurve.estimators.fitted_curve import FittedCurve
from subcurve.io.messages import counted
from subcurve.io.tables import Table


def run(args: Namespace) -> None:
    _refuse_conflicts(args)
    check_outputs({"-o": args.output, "--save": args.save, "--report": args.report}, args.table)
    side_columns = _side_columns(args)
    table = read_input(args, keep=list(side_columns), wanted_by=side_columns)
    inform(args, table.summary())
    model = _fit(args, table)
    results = place_rows(model, table, args.interval)

    # The files come first, so that `| head` does not cost them.
    if args.save is not None:
        _save(model, table, args.save)
    if args.report is not None:
        _report(args, model, table)
    summary = [] if args.quiet else [_verdict(model), *one_column_hint(table, results["position"], args.standardize)]
    deliver(args, table, results, *summary)


def _refuse_conflicts(args: Namespace) -> None:
    pinned = args.pin_start is not None or args.pin_end is not None
    oriented = args.orient is not None or args.start is not None
    if args.plain and (args.n_dims, args.method, args.sigma) != ("auto",) * 3:
        raise ValueError("--plain fits no subspace, so --n-dims, --method and --sigma do not apply.")
    if args.sigma != "auto" and args.method != "eigenvalue":
        raise ValueError("--sigma is the kernel width of --method eigenvalue. Add that, or leave --sigma out.")
    if pinned and args.closed is True:
        raise ValueError("A loop has no ends to pin. Use --start to set where its positions begin.")
    if pinned and (oriented or args.reverse):
        raise ValueError("A pinned end fixes the direction, so --orient, --start and --reverse do not apply.")
    if args.orient is not None and args.start is not None and args.closed is not True:
        raise ValueError("--orient and --start go together only with --closed. Either one directs an open curve.")
    if args.colour is not None and args.report is None:
        raise ValueError("--colour applies to the report. Add --report FILE.")


def _side_columns(args: Namespace) -> dict[str, str]:
    """Each column that an option names, with the option. As a feature it would tell the fit its answer."""
    columns = {}
    for option in ("weights", "groups", "orient", "colour", "start", "pin_start", "pin_end"):
        if isinstance(value := getattr(args, option), str | tuple):
            columns[value if isinstance(value, str) else value[0]] = f"--{option.replace('_', '-')}"
    return columns


def _fit(args: Namespace, table: Table) -> FittedCurve:
    by = times_in(table, args.orient, "--orient")
    start = None if args.start is None else chosen_rows(table, args.start, "--start")
    model = PrincipalCurve() if args.plain else SubspaceCurve(args.n_dims, method=args.method, sigma=args.sigma)
    model.set_params(
        df=args.df,
        closed=args.closed,
        init=args.init,
        start=mean_of_rows(table, args.pin_start, "--pin-start"),
        end=mean_of_rows(table, args.pin_end, "--pin-end"),
        standardize=args.standardize,
        random_state=args.seed,
        n_jobs=args.jobs,
        verbose=shows_progress(args),
    )
    if args.max_iter is not None:
        model.set_params(max_iter=args.max_iter)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # It names Python's settings.
        model.fit(table.values, sample_weight=weights_in(table, args.weights), groups=table.kept.get(args.groups))
    if not model.converged_:
        message = f"The fit had not settled after {counted(model.max_iter, 'round')}. Raise --max-iter, or lower --df."
        warnings.warn(message, ConvergenceWarning, stacklevel=1)
    if by is not None or start is not None:
        model.orient(table.values, by=by, start=start)
    return model.reverse() if args.reverse else model


def _verdict(model: FittedCurve) -> str:
    return ("" if model.curved_ else "No curve was found. ") + describe_fit(model)


def _save(model: FittedCurve, table: Table, path: str) -> None:
    """Fitting on a data frame would carry the names too, but at the price of a copy, and not for sparse input."""
    named = copy.copy(model).set_params(verbose=False)
    named.feature_names_in_ = np.array(table.feature_names, dtype=object)
    named.save(path)


def _report(args: Namespace, model: FittedCurve, table: Table) -> None:
    from subcurve.report import write_report  # matplotlib is slow to import.

    write_report(
        model,
        table.values,
        args.report,
        feature_names=table.feature_names,
        label=None if args.colour is None else pd.Series(table.kept[args.colour], name=args.colour),
        title=None if args.table == "-" else os.path.basename(args.table),
        notes=table.summary().splitlines(),
    )
