"""`subcurve project`."""

from argparse import Namespace

from subcurve.cli.console import inform
from subcurve.cli.files import check_outputs, read_input
from subcurve.cli.results import deliver, place_rows
from subcurve.estimators.loading import load
from subcurve.io.messages import counted, listed

_NEEDED = "needed by the model; if the names differ, list yours in its order with --columns"


def run(args: Namespace) -> None:
    check_outputs({"-o": args.output}, args.model, args.table)
    model = load(args.model).set_params(n_jobs=args.jobs)
    # The reader matches the names, so the model can take the bare array.
    names = vars(model).pop("feature_names_in_", None)
    by_name = names is not None and not args.columns
    if by_name:
        table = read_input(args, columns=list(names), wanted_by=dict.fromkeys(names, _NEEDED))
    else:
        table = read_input(args)
    inform(args, table.summary())
    if len(table.feature_names) != model.n_features_in_:
        raise ValueError(
            f"The model needs {counted(model.n_features_in_, 'column')}, and the table gives "
            f"{len(table.feature_names):,}: {listed(table.feature_names)}. Name them in order with --columns."
        )
    if not by_name:
        theirs = "which have no names" if names is None else listed(list(names), 12)
        inform(args, f"Matched in order to the model's columns, {theirs}.")
    deliver(args, table, place_rows(model, table, args.interval))
