"""`subcurve compare`."""

from argparse import Namespace

from subcurve.cli.console import inform
from subcurve.cli.files import check_outputs
from subcurve.cli.inputs import read_input
from subcurve.diagnostics import COMPARISON_NOTE, compare
from subcurve.io.atomic import open_output


def run(args: Namespace) -> None:
    check_outputs({"-o": args.output}, args.table)
    table = read_input(args, whole_rows=True)  # The simpler methods take no missing cells.
    inform(args, table.summary())
    scores = compare(
        table.values,
        standardize=bool(args.standardize),
        closed=args.closed,
        random_state=args.seed,
        groups=table.kept.get(args.groups),
    )
    text = scores.to_csv(float_format="%.6g", lineterminator="\n")
    with open_output(args.output) as file:
        file.write(text.encode())
    inform(args, "Scored {n_held_out:,} held-out rows, out of {n_rows:,} taken.".format_map(scores.attrs))
    inform(args, COMPARISON_NOTE)
