"""The `multinomial` command: fit a formula to a file and print the summary."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from multinomial import __version__, datasets
from multinomial.data.build import ModelOptions, build_sample
from multinomial.data.sample import class_number
from multinomial.errors import MultinomialError, MultinomialWarning
from multinomial.files import read_data
from multinomial.fitting.options import METHODS
from multinomial.formula.source import LocalSource
from multinomial.formula.terms import Formula
from multinomial.model import MultinomialLogit
from multinomial.paper.regression import table
from multinomial.report.tables.table import FORMATS, format_of
from multinomial.results import MultinomialResults

_READING_HINT = " If the file was misread, see --sep, --decimal, --skiprows and --sheet."


def _ridge(text: str) -> float | str:
    return text if text == "cv" else float(text)


def _separator(text: str) -> str:
    return "\t" if text in ("tab", "\\t") else text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="multinomial", description="Fit a multinomial logit and print its summary."
    )
    parser.add_argument("formula", help='an R formula, such as "Species ~ ."')
    parser.add_argument(
        "data",
        help=f"a CSV, TSV, Excel, Parquet or Stata file, or one of: {', '.join(datasets.names())}",
    )
    parser.add_argument("--version", action="version", version=__version__)
    add = parser.add_argument_group("model").add_argument
    add("--baseline", metavar="CLASS", help="the class that the others are compared with")
    add("--weights", metavar="COLUMN", help="how many times each row occurred")
    add("--sampling-weights", metavar="COLUMN", help="survey weights")
    add("--cluster", metavar="COLUMN", help="groups of dependent rows")
    add("--strata", metavar="COLUMN", help="a survey's strata")
    add("--subset", metavar="CONDITION", help='the rows to use, such as "age > 30"')
    add("--method", choices=METHODS, default="newton")
    add("--ridge", type=_ridge, metavar="PENALTY", help='a number, or "cv"')
    add("--cov-type", choices=["HC0", "HC1"], help="robust standard errors")
    add = parser.add_argument_group("reading the file").add_argument
    add("--sep", type=_separator, help='the separator, such as ";" or "tab"')
    add("--decimal", help='the decimal mark, such as ","')
    add("--encoding", help="such as cp1252; UTF-8 by default")
    add("--skiprows", type=int, metavar="N", help="the number of lines above the header")
    add("--sheet", help="the name of an Excel sheet; the first by default")
    add = parser.add_argument_group("output").add_argument
    add("--style", choices=["default", "r"], default="default", help='"r" prints as R does')
    add("--table", metavar="PATH", help=f"also save a table of odds ratios: {', '.join(FORMATS)}")
    return parser


def _check_table_path(path: str, data: str) -> None:
    format_of(path)
    if Path(path).exists() and Path(data).exists() and Path(path).samefile(data):
        raise MultinomialError(f"--table would overwrite the data, {data}. Name another file.")


def _fit(arguments: argparse.Namespace, data: pd.DataFrame) -> MultinomialResults:
    names = ("baseline", "weights", "sampling_weights", "cluster", "strata", "subset")
    options = ModelOptions(**{name: getattr(arguments, name) for name in names})
    source = LocalSource(data)
    formula = Formula.parse(arguments.formula, options.other_columns(source))
    if "``" in formula.variables:
        raise MultinomialError(
            f"A column of {arguments.data} has no name, and . would make it a predictor. If it "
            "holds row numbers, delete it or list the predictors; if there is a title above the "
            "header, use --skiprows."
        )
    sample = build_sample(source, formula, {}, options)
    model = MultinomialLogit._of(sample, class_number(options.baseline, sample.classes))
    return model.fit(arguments.method, ridge=arguments.ridge, cov_type=arguments.cov_type)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status: 0, or 2 for a refusal."""
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    reading = {
        name: getattr(arguments, name)
        for name in ("sep", "decimal", "encoding", "skiprows", "sheet")
    }
    try:
        if arguments.table is not None:
            _check_table_path(arguments.table, arguments.data)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", MultinomialWarning)  # the summary has them all
            fit = _fit(arguments, read_data(arguments.data, **reading))
        print(fit.summary(style=arguments.style))
        if arguments.table is not None:
            table(fit, intercept=not fit._fitted.sample.design.terms).save(arguments.table)
    except MultinomialError as error:
        misread = str(error).startswith(("Column", "Unknown column"))
        hint = _READING_HINT if misread and arguments.data not in datasets.names() else ""
        print(f"multinomial: {error}{hint}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
