"""The command's options. Only the standard library is imported, so that `--help` is instant."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

import subcurve
from subcurve.io.messages import printable

_ROWS_HELP = "ROWS is a data row's number, counted from 1, or COLUMN=VALUE for every row that holds that value."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"subcurve: error: {printable(message)}. See `{self.prog} --help`.\n")


class _Version(argparse.Action):
    """Looks the version up only when it is asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(f"subcurve {subcurve.__version__}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="subcurve", description=subcurve.__doc__, epilog="Try: subcurve fit table.csv -o out.csv")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, text: str, inputs: str, *groups: Callable[[argparse.ArgumentParser], None]) -> None:
        usage = f"subcurve {name} {inputs}[options]"
        command = commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.", usage=usage)
        for add_group in groups:
            add_group(command)
        command.add_argument("-q", "--quiet", action="store_true", help="no summary or progress on standard error")

    add_command(
        "fit",
        "find the curve or tree in a table and write each row's position as CSV",
        "TABLE ",
        *(_table, _output, _placing, _shape, _fit, _known, _direction, _reading),
    )
    add_command(
        "project",
        "place the rows of a table on a saved model",
        "MODEL TABLE ",
        *(_model, _table, _output, _placing, _known, _reading),
    )
    add_command(
        "compare",
        "score the curve and simpler methods on the same held-out rows",
        "TABLE ",
        *(_table, _output, _comparing, _reading),
    )
    add_command("demo", "rerun Chang and Kustra's two simulations and draw the result", "", _demo)
    return parser


def _model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file from `fit --save`, or from `save` in Python")


def _table(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="CSV, Excel, Parquet, .h5ad, 10x and more; - is standard input")


def _output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=lambda path: None if path == "-" else path,
        help="write the CSV here, not to standard output",
    )


def _placing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--interval", metavar="LEVEL", type=_level, help="add bounds for each position, at a level such as 0.9")
    add("--jobs", metavar="N", type=_jobs, help="threads, or -1 for all cores (default: up to 4)")


def _shape(parser: argparse.ArgumentParser) -> None:
    _ends(parser).add_argument("--tree", action="store_true", help="fit a tree, even if the rows do not seem to branch")
    parser.add_argument("--tips", metavar="N", type=_count(2), help="fit a tree with this many ends: 3 for a Y")
    _scaling(parser, "scale each column to unit variance, or keep its units; by default the fit chooses a scaling")
    _holding_out(parser)


def _comparing(parser: argparse.ArgumentParser) -> None:
    _ends(parser)
    _scaling(parser, "scale each column to unit variance, or keep its units (the default)")
    _holding_out(parser)


def _ends(parser: argparse.ArgumentParser) -> Any:
    add = (shapes := parser.add_mutually_exclusive_group()).add_argument
    add("--closed", action="store_const", const=True, default="auto", help="the curve is a loop")
    add("--open", action="store_const", const=False, default="auto", dest="closed", help="the curve has two ends")
    return shapes


def _scaling(parser: argparse.ArgumentParser, text: str) -> None:
    parser.add_argument("--standardize", action=argparse.BooleanOptionalAction, help=text)


def _holding_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--groups", metavar="COLUMN", help="labels, such as donors, whose rows are held out together")
    _seed(parser)


def _seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", metavar="N", type=_count(0), default=0, help="for random choices (default 0)")


def _fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("further outputs").add_argument
    add("--save", metavar="MODEL", help="save the model for `subcurve project`")
    add("--report", metavar="FILE", help="write one HTML page with the verdict and figures")
    add("--colour", "--color", metavar="COLUMN", help="colour the report's points by this column")
    add("--associations", metavar="FILE", help="write a CSV that tests which columns change with position")
    add("--curve-out", metavar="FILE", help="write a CSV of points along the fit, with tangent, curvature and width")

    group = parser.add_argument_group("fitting", "The fit chooses what you leave out, or from a list such as 5,8,12.")
    add = group.add_argument
    add("--df", metavar="N", type=_choices(float), default="auto", help="degrees of freedom; 2 is a straight line")
    add("--n-dims", metavar="N", type=_choices(int), default="auto", help="dimension of the subspace")
    add("--method", choices=("auto", "eigenvalue"), default="auto", help="eigenvalue is Chang and Kustra's procedure")
    add("--sigma", metavar="X", type=_choices(float), default="auto", help="kernel width for --method eigenvalue")
    starts = ("auto", "pca", "isomap", "lle", "spectral", "kernel_pca")
    add("--init", choices=starts, metavar="NAME", default="auto", help=f"first order of the rows: {', '.join(starts)}")
    add("--max-iter", metavar="N", type=_count(1), help="the most rounds that the fit may take to settle")
    add("--plain", action="store_true", help="a principal curve through all columns, with no subspace")
    add("--weights", metavar="COLUMN", help="how much each row counts")

    add = parser.add_argument_group("known times").add_argument
    add("--time", metavar="COLUMN", help="rough times, as numbers or dates, for some or all rows; they shape the fit")
    add("--period", metavar="LENGTH", help="the times repeat, so fit a loop: 24, or for dates 24h or 365.25days")


def _known(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("batches, covariates and errors").add_argument
    add("--batch", metavar="COLUMN", help="labels, such as donors, that each shift their rows")
    add("--covariate", metavar="COLUMN", action="append", default=[], help="numbers whose effect to remove; repeatable")
    add(
        "--errors",
        metavar="SOURCE",
        help="each cell's standard error: a file with the same columns, or a pattern such as {}_err for columns here",
    )


def _direction(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("direction and ends", _ROWS_HELP).add_argument
    add("--orient", metavar="COLUMN", help="positions rise with this column, of numbers or dates")
    add("--start", metavar="ROWS", type=_rows, help="positions begin near these rows, or a tree's root is there")
    add("--reverse", action="store_true", help="run the other way")
    add("--pin-start", metavar="ROWS", type=_rows, help="the curve must start at the mean of these rows")
    add("--pin-end", metavar="ROWS", type=_rows, help="the curve must end at the mean of these rows")


def _reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("choosing columns", "Repeat an option, or give a list such as a,b,c.").add_argument
    add("--ignore", metavar="NAME", action="append", default=[], help="leave this column out")
    add("--columns", metavar="NAME", action="append", help="use exactly these features, in this order")
    add("--include", metavar="NAME", action="append", default=[], help="a feature, although it looks like an id")
    add("--id", metavar="NAME", action="append", dest="id_column", help="carry this column to the output as text")

    add = parser.add_argument_group("file format", "Needed only where the file is ambiguous.").add_argument
    add("--transpose", action="store_true", help="the file has a column for each sample")
    add("--missing", metavar="TEXT", action="append", default=[], help="a further code for no value, such as -999")
    add(
        "--blanks",
        choices=("missing", "zero", "drop"),
        default="missing",
        help="a cell with no value is unknown (the default), or is zero, or its row is dropped",
    )
    add("--decimal", metavar="MARK", help="the decimal mark: . or ,")
    add("--delimiter", metavar="MARK", help="one character, tab or space")
    add("--header", metavar="LINE", type=_count(0), help="the line with the column names, or 0 for none")
    add("--encoding", metavar="NAME", help="such as cp1250")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--use-rep", metavar="KEY", help="a key of an AnnData's obsm, in place of X")


def _demo(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", default="subcurve-demo.png", help="the figure (default %(default)s)")
    add("--draws", metavar="N", type=_count(1), default=10, help="data sets for each simulation (default %(default)s)")
    _seed(parser)


def _option_type(wanted: str, parse: Callable[[str], Any], is_valid: Callable[[Any], bool]) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            if is_valid(value := parse(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"needs {wanted}, not {text!r}")

    return convert


def _count(least: int) -> Callable[[str], Any]:
    return _option_type(f"a whole number of at least {least}", int, lambda count: count >= least)


def _choices(kind: type) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        return text if text == "auto" else [kind(part) for part in text.split(",")] if "," in text else kind(text)

    return _option_type(f"a {'whole ' * (kind is int)}number, a list such as 2,3,5, or auto", parse, lambda _: True)


_level = _option_type("a level between 0 and 1, such as 0.9", float, lambda level: 0 < level < 1)
_jobs = _option_type("a number of threads, or -1 for all cores", int, bool)
# A row's number, or a column and a value.
_rows = _option_type(
    "a row number from 1, or COLUMN=VALUE",
    lambda text: tuple(text.split("=", 1)) if "=" in text else int(text),
    lambda rows: isinstance(rows, tuple) or rows >= 1,
)
