"""`subcurve project`."""

from argparse import Namespace
from typing import Any

from subcurve.cli.console import inform
from subcurve.cli.files import check_outputs
from subcurve.cli.inputs import known_of, read_input, split_errors, threads_of
from subcurve.cli.results import deliver, place_rows
from subcurve.estimators.fitted_skeleton import FittedSkeleton
from subcurve.estimators.loading import load
from subcurve.io.messages import counted, listed

_NEEDED = "needed by the model; if the names differ, list yours in its order with --columns"


def run(args: Namespace) -> None:
    check_outputs({"-o": args.output}, args.model, args.table, args.errors)
    model = load(args.model).set_params(n_jobs=threads_of(args))
    _check_known(args, model)
    # The reader matches the names, so the model can take the bare array.
    names = vars(model).pop("feature_names_in_", None)
    by_name = names is not None and not args.columns
    wanted = dict.fromkeys(names if by_name else (), _NEEDED)
    table = read_input(args, wanted, whole_rows=not isinstance(model, FittedSkeleton))
    table, errors = split_errors(args, table, list(wanted))
    inform(args, table.summary())
    if len(table.feature_names) != model.n_features_in_:
        raise ValueError(
            f"The model needs {counted(model.n_features_in_, 'column')}, and the table gives "
            f"{len(table.feature_names):,}: {listed(table.feature_names)}. Name them in order with --columns."
        )
    if not by_name:
        theirs = "which have no names" if names is None else listed(list(names), 12)
        inform(args, f"Matched in order to the model's columns, {theirs}.")
    deliver(args, table, place_rows(model, table, known_of(args, table, errors), args.interval))


def _check_known(args: Namespace, model: Any) -> None:
    batches, n_covariates = getattr(model, "batches_", None), getattr(model, "n_covariates_", 0)
    if batches is not None and args.batch is None:
        raise ValueError(
            f"The model was fitted with batches ({listed(list(batches))}). Name their column with --batch."
        )
    if batches is None and args.batch is not None:
        raise ValueError("The model was fitted without batches. Leave --batch out, or fit again with it.")
    if len(args.covariate) != n_covariates:
        raise ValueError(
            f"The model was fitted with {counted(n_covariates, 'covariate')}. "
            "Give --covariate once for each, in the same order."
        )
    if not isinstance(model, FittedSkeleton) and (args.interval, args.errors) != (None, None):
        raise ValueError(f"--interval and --errors need a model of one curve or tree, not a {type(model).__name__}.")
