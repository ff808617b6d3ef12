"""The `multinomial` command: fit a formula to a file and print the summary."""

import argparse
import gc
import io
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from multinomial import __version__, datasets
from multinomial.data.build import build_sample, read_formula
from multinomial.data.options import DataOptions
from multinomial.data.replicate_weights import TYPES
from multinomial.data.sample import Rows, Sample, class_number
from multinomial.data.survey import LONE_CLUSTER
from multinomial.errors import MultinomialError, MultinomialWarning, listing, quoted
from multinomial.files import Contents, read_contents
from multinomial.fitting.settings import split_keywords
from multinomial.formula.parser import parse_expression, parse_formula
from multinomial.formula.terms import Formula, split_parts
from multinomial.formula.tree import Name, names_in
from multinomial.inference.variances.choosing import COV_TYPES
from multinomial.models.choice_formula import choice_sample
from multinomial.models.choice_mixing import MIXING_KEYWORDS
from multinomial.models.links import LINKS
from multinomial.models.structures import KINDS, Structure, ordinal_formula
from multinomial.output.writers.table import FORMATS, format_of
from multinomial.results import MultinomialLogit
from multinomial.results.model import Method, Results

_READING_HINT = " If the file was misread, see --sep, --decimal, --skiprows and --sheet."
_USABLE = ("caution", "shortened")  # kinds of problem
_COLUMN_OPTIONS = ("weights", "sampling_weights", "cluster", "strata", "fpc", "imputations")
_CHOICE_COLUMNS = ("case", "alternative", "person")
_DESIGN_OPTIONS = (
    "lone_cluster replicate_weights replicate_type replicate_rho replicate_scales replicate_center"
)
# In a formula these have a meaning of their own: T must not be taken for a column t.
_CONSTANTS = frozenset("T F TRUE FALSE True False NA NULL None Inf pi".split())


def _ridge(text: str) -> float | str:
    return text if text == "cv" else float(text)


def _separator(text: str) -> str:
    return "\t" if text in ("tab", "\\t") else text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="multinomial",
        description="Fit a multinomial, ordinal or choice model and print its summary.",
    )
    parser.add_argument("formula", help='an R formula, such as "Species ~ ."')
    parser.add_argument(
        "data",
        help="a CSV, TSV, Excel, Parquet, Stata, SPSS, SAS or R file, or one of: "
        + ", ".join(datasets.names()),
    )
    parser.add_argument("--version", action="version", version=__version__)
    add = parser.add_argument_group("model").add_argument
    add("--baseline", metavar="CLASS", help="the class that the others are compared with")
    add("--weights", metavar="COLUMN", help="how many times each row occurred")
    add(
        "--no-weights", dest="weights", action="store_const", const=False, help="not the file's own"
    )
    add("--sampling-weights", metavar="COLUMN", help="survey weights")
    add("--cluster", metavar="COLUMN", help="groups of dependent rows")
    add("--strata", metavar="COLUMN", help="a survey's strata")
    add("--subset", metavar="CONDITION", help='the rows to use, such as "age > 30"')
    add("--method", choices=get_args(Method), default="newton")
    add("--ridge", type=_ridge, metavar="PENALTY", help='a number, or "cv"')
    add("--constraints", metavar="EQUATIONS", help='such as "b:x = c:x, b:z = 0"')
    add(
        "--re-covariance",
        choices=["unstructured", "independent", "shared"],
        help="of (1 | id), or --random",
    )
    add = parser.add_argument_group("ordered classes").add_argument
    add("--ordinal", dest="kind", nargs="?", const="cumulative", choices=list(KINDS))
    add("--link", choices=list(LINKS))
    add("--order", nargs="+", metavar="CLASS", help="the classes, from the lowest")
    add("--nominal", metavar="TERMS", help="terms whose slopes differ by threshold")
    add = parser.add_argument_group("choices and matched sets").add_argument
    add("--case", metavar="COLUMN", help="the choice or matched set that a row belongs to")
    add("--alternative", metavar="COLUMN", help="names the alternatives")
    add("--available", metavar="CONDITION", help="the rows that were on offer")
    add("--nests", nargs="+", action="extend", metavar="NAME=A,B", help="such as public=bus,train")
    add("--person", metavar="COLUMN", help="who made each choice")
    add(
        "--random", nargs="+", action="extend", metavar="TERM", help="such as time price=-lognormal"
    )
    add("--draws", type=int, metavar="N", help="by default the fit chooses")
    add("--latent-classes", type=int, metavar="N")
    add("--membership", metavar="TERMS", help="what predicts a person's class")
    add("--starts", type=int, metavar="N", help="for latent classes")
    add = parser.add_argument_group("standard errors").add_argument
    add("--cov-type", choices=COV_TYPES, help="by default they follow the design")
    add("--replications", type=int, metavar="N", help="the number of bootstrap samples")
    add("--seed", type=int)
    add("--fpc", metavar="COLUMN", help="each stratum's population size, or sampling fraction")
    add("--lone-cluster", choices=LONE_CLUSTER, help="how a stratum with one cluster counts")
    add("--replicate-weights", metavar="PATTERN", help='their names, such as "rw[0-9]+"')
    add("--replicate-type", metavar="TYPE", help=", ".join(TYPES))
    add("--replicate-rho", type=float, metavar="RHO", help="Fay's factor")
    add("--replicate-scales", type=float, nargs="+", metavar="SCALE", help="for JKn")
    add("--replicate-center", choices=["mean", "estimate"])
    add("--imputations", metavar="COLUMN", help="numbers the imputed copies; 0 is left out")
    add = parser.add_argument_group("reading the file").add_argument
    add("--sep", type=_separator, help='the separator, such as ";" or "tab"')
    add("--decimal", help='the decimal mark, such as ","')
    add("--encoding", help="such as cp1252; UTF-8 by default")
    add("--skiprows", type=int, metavar="N", help="the number of lines above the header")
    add("--skipfooter", type=int, metavar="N", help="the number of rows under the data")
    add("--header-rows", type=int, metavar="N", help="the number of rows in the header, or 0")
    add("--quote", help="the quote around cells, or '' for none")
    add("--sheet", help="the name of an Excel sheet, or of a data frame in an .RData file")
    add = parser.add_argument_group("output").add_argument
    add("--style", choices=["default", "r"], default="default", help='"r" prints as R does')
    add("--table", metavar="PATH", help=f"also save the regression table: {', '.join(FORMATS)}")
    add("--save", metavar="PATH", help="also save the fit as JSON, with none of its rows")
    return parser


def _nests(texts: list[str]) -> dict[str, list[str]]:
    parts = [text.partition("=") for text in texts]
    found = {
        name: [each.strip() for each in own.split(",")] for name, _, own in parts if name and own
    }
    if len(found) < len(texts):
        raise MultinomialError(
            "--nests gives each nest a name of its own and its alternatives, as in "
            "--nests public=bus,train private=car,taxi."
        )
    return found


def _random(texts: list[str]) -> dict[str, str]:
    """A term may have an = of its own, as in I(mode == "air")."""
    matches = ((text, re.fullmatch(r"(.*[^=])=(-?\w+)", text)) for text in texts)
    return {own[1] if own else text: own[2] if own else "normal" for text, own in matches}


def _check_outputs(arguments: argparse.Namespace) -> None:
    data = Path(arguments.data)
    if arguments.table is not None:
        format_of(arguments.table)
    for option in ("table", "save"):
        path = getattr(arguments, option)
        if path is not None and Path(path).exists() and data.exists() and data.samefile(path):
            raise MultinomialError(
                f"--{option} would overwrite the data, {data}. Name another file."
            )


def _read(arguments: argparse.Namespace) -> Contents:
    names = "sep decimal encoding skiprows skipfooter header_rows quote sheet".split()
    options, data = {name: getattr(arguments, name) for name in names}, arguments.data
    if data in datasets.names():
        if unused := [f"--{name.replace('_', '-')}" for name in names if options[name] is not None]:
            raise MultinomialError(f"{listing(unused)} can't be used with {data}.")
        return Contents(datasets.load(data))
    if not os.path.exists(os.path.expanduser(data)):
        raise MultinomialError(
            f"There is no file {data!r}. The bundled data sets are {quoted(datasets.names())}."
        )
    return read_contents(data, **options)


def _names_in_options(arguments: argparse.Namespace, columns: list[str]) -> Iterator[str]:
    yield from filter(None, (getattr(arguments, n) for n in (*_COLUMN_OPTIONS, *_CHOICE_COLUMNS)))
    for option in ("subset", "available", "membership"):
        if (text := getattr(arguments, option)) is None:
            continue
        if text.casefold() in map(str.casefold, columns):
            yield text
        else:
            expression = parse_expression(text.strip().removeprefix("~"), option)
            yield from set(names_in(expression)) - _CONSTANTS.difference(columns)


def _as_typed(arguments: argparse.Namespace, contents: Contents) -> Contents:
    """Rename each column that the user typed in another letter case, where only one fits."""
    columns = [str(name) for name in contents.frame.columns]
    sides = filter(None, parse_formula(arguments.formula))
    typed = {name for side in sides for name in names_in(side)} - _CONSTANTS
    typed.update(_names_in_options(arguments, columns))
    renamed = {}
    for name in sorted(typed.difference(columns)):
        fits = [column for column in columns if column.casefold() == name.casefold()]
        if len(fits) == 1 and fits[0] not in typed:
            renamed[fits[0]] = name
    if not renamed:
        return contents
    frame = contents.frame.rename(columns=renamed)
    for key in frame.attrs.keys() & {"labels", "suspect"}:
        frame.attrs[key] = {renamed.get(name, name): own for name, own in frame.attrs[key].items()}
    if "weights" in frame.attrs:
        frame.attrs["weights"] = renamed.get(frame.attrs["weights"], frame.attrs["weights"])
    return Contents(frame, {renamed.get(name, name): d for name, d in contents.problems.items()})


def _check_problems(arguments: argparse.Namespace, formula: Formula, contents: Contents) -> None:
    """Report the bad cells of the columns that the model uses."""
    if "``" in formula.variables:
        raise MultinomialError(
            f"A column of {arguments.data} has no name, and . would make it a predictor. If it "
            "holds row numbers, delete it or list the predictors; if there is a title above the "
            "header, use --skiprows."
        )
    parts = (formula.response, *formula.variables.values(), *formula.offsets)
    used = {name for part in parts for name in names_in(part)}
    used.update(_names_in_options(arguments, [str(name) for name in contents.frame.columns]))
    # Text is a sound outcome or cluster, and factor() says that it is meant as levels.
    bare = {part.name for part in formula.variables.values() if isinstance(part, Name)}
    # The model itself refuses suspect values, if its rows have them.
    found = {name: p for name, p in contents.problems.items() if name in used and not p.values}
    for name, problem in found.items():
        if problem.kind == "error" or (name in bare and problem.kind not in _USABLE):
            raise MultinomialError(problem.message)
    for message in dict.fromkeys(own.message for own in found.values() if own.kind in _USABLE):
        print(f"multinomial: warning: {message}", file=sys.stderr)


def _hint(error: MultinomialError, data: str, contents: Contents | None) -> str:
    """Say what in the file may lie behind a refusal."""
    message = str(error)
    if contents is None or data in datasets.names():
        return ""
    if any(problem.message in message for problem in contents.problems.values()):
        return ""
    if "weights=False" in message:
        return " In the command, these are --weights, --sampling-weights and --no-weights."
    for name, problem in contents.problems.items():
        if problem.kind not in _USABLE and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", message):
            return f" {problem.message}"
    return _READING_HINT if message.startswith(("Column", "Unknown column")) else ""


def _show(text: object) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # The reader, such as head, has all it wants. Python flushes again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _whole_classes(arguments: argparse.Namespace, frame: pd.DataFrame) -> pd.DataFrame:
    """Have the classes print as 1 and 2, where the file or a gap made them 1.0 and 2.0."""
    named = arguments.alternative
    outcome = parse_formula(arguments.formula)[0] if named is None else Name(named)
    column = frame.get(outcome.name) if isinstance(outcome, Name) else None
    if not isinstance(column, pd.Series) or column.dtype != float or column.abs().max() > 1e15:
        return frame
    return frame.assign(**{str(column.name): column.convert_dtypes()})


def _of_rows(
    arguments: argparse.Namespace, contents: Contents, options: DataOptions
) -> tuple[Sample, Structure]:
    for name in ("alternative", "available", *MIXING_KEYWORDS):
        if getattr(arguments, name) is not None:
            raise MultinomialError(
                f"--{name.replace('_', '-')} is for a choice model, so it needs --case, the column "
                "that says which choice a row belongs to."
            )
    source, formula = read_formula(arguments.formula, contents.frame, {}, options)
    if arguments.kind is not None:
        if options.baseline is not None:
            raise MultinomialError("An ordinal model has no baseline. To reverse it, use --order.")
        formula = ordinal_formula(formula, arguments.nominal)
    _check_problems(arguments, formula, contents)
    return build_sample(source, formula, {}, options), Structure()


def _of_cases(
    arguments: argparse.Namespace, contents: Contents, options: DataOptions
) -> tuple[Sample, Structure]:
    columns = [str(name) for name in contents.frame.columns]
    named = set(_names_in_options(arguments, columns))
    others = [name for name in columns if name not in named]
    first, *rest = (Formula.parse(part, others) for part in split_parts(arguments.formula))
    for part in rest:
        first = replace(
            first, variables=first.variables | part.variables, offsets=first.offsets + part.offsets
        )
    _check_problems(arguments, first, contents)
    mixing = {name: getattr(arguments, name) for name in MIXING_KEYWORDS}
    mixing["nests"] = arguments.nests and _nests(arguments.nests)
    mixing["random"] = arguments.random and _random(arguments.random)
    given = arguments.case, arguments.alternative, arguments.available
    return choice_sample(arguments.formula, contents.frame, {}, options, *given, mixing)


def _fit(arguments: argparse.Namespace, contents: Contents) -> Results[Any]:
    names = ("baseline", *_COLUMN_OPTIONS, "subset", *_DESIGN_OPTIONS.split())
    options = DataOptions(**{name: getattr(arguments, name) for name in names})
    contents = Contents(_whole_classes(arguments, contents.frame), contents.problems)
    read = _of_rows if arguments.case is None else _of_cases
    sample, structure = read(arguments, contents, options)
    baseline = class_number(options.baseline, sample.classes)
    if structure.mixing:
        structure.mixing.check(sample, structure.parameters(sample, baseline))
    fitting = split_keywords(vars(arguments))[1]
    model = MultinomialLogit._of(Rows.of(sample), baseline, structure)
    return model.fit(**{name: value for name, value in fitting.items() if value is not None})


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status: 0, or 2 for a refusal."""
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    contents = None
    try:
        _check_outputs(arguments)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", MultinomialWarning)  # the summary has them all
            contents = _as_typed(arguments, _read(arguments))
            fit = _fit(arguments, contents)
        _show(fit.summary(style=arguments.style))
        if arguments.table is not None:
            from multinomial.output.tables.regression import table  # slow to import

            table(fit, intercept=not fit._analysis.spec.design.terms).save(arguments.table)
        if arguments.save is not None:
            fit.save(arguments.save)
    except MultinomialError as error:
        hint = _hint(error, arguments.data, contents)
        print(f"multinomial: {error}{hint}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def run() -> None:
    """Run the command as a process of its own."""
    status = main()
    # Python would search every loaded module for cycles as it exits, which takes a quarter of the
    # time. The command has closed its files.
    gc.freeze()
    raise SystemExit(status)
