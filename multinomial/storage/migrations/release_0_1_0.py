"""Pickles of release 0.1.0, which held its inner classes. All that is known of them is here."""

import io
import pickle
import re
import zlib
from collections.abc import Callable
from dataclasses import fields, replace
from dis import opmap
from functools import partial
from types import CodeType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from multinomial.data.assembly import columns_described
from multinomial.data.build import source_for
from multinomial.data.sample import Rows, Sample
from multinomial.data.survey import CLUSTER, STRATA
from multinomial.errors import MultinomialError
from multinomial.fitting.nnet.following import audit_notes
from multinomial.fitting.separation.explanation import Separation
from multinomial.formula.callers import UserFunction, with_trial
from multinomial.formula.labels import in_r_order
from multinomial.formula.nodes import OPERATIONS, Apply, DataSummaries
from multinomial.formula.source import Source
from multinomial.formula.values import Factor, as_factor
from multinomial.inference.analysis import Analysis, Variance
from multinomial.inference.variances.delta import ModelBased, Shrunk
from multinomial.inference.variances.sandwich import Sandwich
from multinomial.numerics import Array
from multinomial.output.printouts import Equation, Summary
from multinomial.output.r_summary import RSummary
from multinomial.output.writers.grid import Grid, Row
from multinomial.output.writers.table import Table
from multinomial.selection.stepwise import SEARCHED
from multinomial.storage.files import CrudeFits
from multinomial.storage.migrations.format_1 import migrated
from multinomial.storage.schema import RECORDS
from multinomial.validation.evaluation import Evaluation

_PLAIN = {
    # Classes whose fields are as they were, by their names in the saved format.
    **{
        name: name.lower()
        for name in "Name Literal Call Unary Chain Formula Column Constant".split()
    },
    **{
        name: name.lower() for name in "Logical Factor Matrix Treatment Sum Coding Variable".split()
    },
    **{
        name: name.lower()
        for name in "Design Offset Selection Dropped Groups Sampling Recipe".split()
    },
    **{name: name.lower() for name in "Basis Limit Separation".split()},
    "TermColumns": "term",
}
_OUTPUT = {
    cls.__name__: cls
    for cls in (Summary, Equation, RSummary, Table, Grid, Row, Evaluation, Separation)
} | {"CrudeModels": CrudeFits}
_RENAMED = {"_undeclared": "undeclared", "_merged": "two_sides", "_takes_part": "takes_part"}
_WHOLE = ("MultinomialResults", "MultinomialLogit", "ClassModels", "LabelModels")
# How joblib's files start if they are compressed by gzip, or by zlib at each of its levels.
_COMPRESSED = (b"\x1f\x8b", b"x\x01", b"x^", b"x\x9c", b"x\xda")
_OLD_MODULES = re.compile(
    r"multinomial\.(core|formula|data|fitting|alternatives|report|paper|model|inference"
    r"|results\.fit|checks|separation|nnet)\b"
)


class _Old:
    """An object of 0.1.0, as the name of its class and its fields."""

    kind = ""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state if isinstance(state, dict) else {"state": state})
        if self.kind in _WHOLE:
            # Its parts have been read by now, so it can become the object that it stands for.
            new = _whole(self)
            self.__dict__, self.__class__ = vars(new), type(new)


class _Migrating:
    """Makes an unpickler, Python's or joblib's, find the classes of 0.1.0."""

    def find_class(self, module: str, name: str) -> Any:
        find_as_usual = super().find_class  # type: ignore[misc]
        if name == "_reconstructor":
            return partial(_reconstructed, find_as_usual(module, name))
        if module.startswith("scipy.interpolate") and name.endswith("BSpline"):
            return type(name, (_Old,), {"kind": "BSpline"})  # its fields vary with SciPy
        if module.startswith("scipy._"):
            try:
                return find_as_usual(module, name)
            except (ImportError, AttributeError):
                # A spline names private helpers, which move. Only a call to one should fail.
                return lambda *given, **named: find_as_usual(module, name)(*given, **named)
        if module == "multinomial.sklearn":
            return _classifier(find_as_usual(module, name))
        if not _OLD_MODULES.match(module):
            return find_as_usual(module, name)
        if name == "_load_function":
            return lambda fields: _FunctionUnpickler(io.BytesIO(fields)).function()
        if name in _OUTPUT:
            return _OUTPUT[name]
        if name.lstrip("_")[0].isupper():
            return type(name, (_Old,), {"kind": name})
        return _named(_RENAMED.get(name, name))


class _Unpickler(_Migrating, pickle.Unpickler):
    pass


def _reconstructed(usual: Callable[..., Any], cls: type, *arguments: Any) -> Any:
    """Make an object for protocols 0 and 1, which would skip the `__new__` of our stand-ins."""
    return cls() if cls.__module__ == __name__ else usual(cls, *arguments)


def _classifier(cls: Any) -> type:
    """Return a class that makes the scikit-learn estimator with the parameters it has gained."""
    return type(cls.__name__, (), {"__new__": lambda _: cls()})


class _OldFunction(NamedTuple):
    name: str
    function: Any
    arguments: Any
    template: Any


class _FunctionUnpickler(_Unpickler):
    """Leaves out a function that another Python compiled. 0.1.0 didn't record which one did."""

    runs = True

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name == "_builtin_type":  # cloudpickle's way to name the type of compiled code
            return lambda kind: self._code if kind == "CodeType" else found(kind)
        return found

    def _code(self, *parts: Any) -> CodeType:
        bytecode, free_variables = parts[6], parts[-2]
        if is_native(bytecode):
            return CodeType(*parts)
        self.runs = False
        return (lambda: None).__code__.replace(co_freevars=free_variables)

    def function(self) -> _OldFunction:
        found = _OldFunction(*self.load())
        return found if self.runs else found._replace(function=None)


def _named(name: str) -> Callable[..., Any]:
    """Stand in for a function of 0.1.0, of which only the name is needed."""

    def function() -> None: ...

    function.__name__ = name
    return function


def is_pickle(content: bytes) -> bool:
    # Protocols 0 and 1 have no header: they start by making an object, and end with a full stop.
    headless = content.startswith((b"c", b"(", b"]", b"}")) and content.endswith(b".")
    return headless or content.startswith((b"\x80", *_COMPRESSED))


def _unpickler_for(content: bytes) -> Any:
    if content.startswith(_COMPRESSED):
        content = zlib.decompress(content, zlib.MAX_WBITS | 32)  # with either header
    if b"joblib.numpy_pickle" not in content:
        return _Unpickler(io.BytesIO(content))
    from joblib.numpy_pickle import NumpyUnpickler

    return type("Unpickler", (_Migrating, NumpyUnpickler), {})("", io.BytesIO(content), None)


def unpickle(content: bytes, name: str) -> Any:
    """Open a pickle of any release, with whatever it holds beside the fits."""
    try:
        return _unpickler_for(content).load()
    except MultinomialError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        raise MultinomialError(f"Can't open the pickle {name}: {error!r}.") from error


def _whole(old: _Old) -> Any:
    if old.kind == "MultinomialResults":
        analysis = _analysis(old._fitted)
        if old.step_history is not None:
            analysis = replace(
                analysis, fit=replace(analysis.fit, notes=(*analysis.fit.notes, SEARCHED))
            )
        return RECORDS["results"].build(analysis, old.step_history)
    rows = Rows.of(_sample(old._sample))
    if old.kind == "MultinomialLogit":
        model: Any = RECORDS["model"].cls
        return model._of(rows, old._baseline)
    if old.kind == "LabelModels":
        return RECORDS["label models"].cls(old._title, rows, old.members)
    rule = old._combine.__name__
    return RECORDS["class models"].cls(
        old._title, rows, old.members, old._sides, rule, old._by_votes
    )


def _new(old: Any, source: Source | None = None) -> Any:
    if isinstance(old, _Old) and old.kind == "Apply":
        return _apply(old, source)
    if isinstance(old, _Old):
        if old.kind not in _PLAIN:  # format 1 had these too, and its migration reads them
            return SimpleNamespace(**{name: _new(each, source) for name, each in vars(old).items()})
        cls: Any = RECORDS[_PLAIN[old.kind]].cls
        names = vars(old).keys() & {each.name for each in fields(cls)}
        return cls(**{name: _new(getattr(old, name), source) for name in names})
    if type(old) in (tuple, list):
        return type(old)(_new(item, source) for item in old)
    return {key: _new(item, source) for key, item in old.items()} if type(old) is dict else old


def _apply(old: _Old, source: Any) -> Apply:
    operands, state = _new(old.operands, source), old.state
    if isinstance(old.function, _OldFunction):
        function = UserFunction(*old.function[:3], _new(old.function.template))
        return Apply(with_trial(function, DataSummaries(source), operands) or function, operands)
    name = old.function.__name__
    if name == "elementwise" and isinstance(state[0], partial):
        name, state = "folded", state[0].args
    elif name == "polynomials":
        state = tuple(state[1]["alpha"]), tuple(state[1]["norms2"])
    elif name == "spline_columns":
        state = *_spline(state[0]), state[1]
    return Apply(OPERATIONS[name], operands, _new(state, source))


def _spline(old: Any) -> tuple[Array, Array, int]:
    """Find the knots, coefficients and degree, wherever SciPy kept them."""
    while not hasattr(old, "k"):
        parts = old.state if hasattr(old, "state") else vars(old).values()
        old = next(part for part in parts if isinstance(part, _Old))
    knots, weights = (vars(old).get(name, vars(old).get(f"_{name}")) for name in "tc")
    return knots, weights, old.k


def _source(old: _Old) -> Source:
    if "converted" in vars(old):
        return old.converted
    source = source_for(old.frame)
    vars(old)["converted"] = source
    if old.kind == "DaskSource":
        for name, (label, _) in old._readers.items():
            if name in (CLUSTER, STRATA):
                source.adopt_groups(name, str(label))
            else:
                source.read_as(name, _new(old._templates[name]))
        return source
    for name, value in old._adopted.items():
        source.keep_as(name, _new(value))
    return source


def _keep_labels_apart(source: Source, name: str) -> None:
    """Read labels as 0.1.0 did, which kept those that differ in spaces or Unicode form apart."""
    column = source.series(name)
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    found = (
        column.cat.categories
        if declared
        else [each for each in column.dropna().unique() if str(each).strip()]
    )
    levels = tuple(found) if declared else tuple(in_r_order(found))
    if levels != as_factor(source.template(name)).levels:
        codes = pd.Index(levels, dtype=object).get_indexer(column.astype(object))
        source.keep_as(name, Factor(codes, levels, declared))


def _sample(old: _Old) -> Sample:
    if "converted" in vars(old):
        return old.converted
    source = _source(old.source)
    recipe = _new(old.recipe, source)
    for name in recipe.columns if source.in_memory else ():
        if name in source.places and isinstance(source.template(name), Factor):
            _keep_labels_apart(source, name)
    recipe = replace(recipe, groups=recipe.groups.counted(source, recipe.selection))
    described = columns_described(source, recipe)
    for name in () if source.in_memory else recipe.groups.label_columns:
        described["outside"][name] = str(old.source._readers[name][0])
    vars(old)["converted"] = Sample(
        **{name: _new(getattr(old, name)) for name in ("formula", "dropped", "contrasts")},
        **{
            name: getattr(old, name)
            for name in ("class_totals", "empty_levels", "rows", "from_arrays", "constant_column")
        },
        **described,
        recipe=recipe,
        source=source,
    )
    return old.converted


def _analysis(old: _Old) -> Analysis:
    sample, options = _sample(old.sample), _new(old.options)
    variance: Variance = ModelBased()
    if old.ridge or options.decay:
        variance = Shrunk("none" if old.ridge else "model-based")
    if old.cov_type != "nonrobust":
        options.cov_type, sampling = (
            {"cluster": "CR1"}.get(old.cov_type, old.cov_type),
            sample.recipe.groups.sampling,
        )
        df = sampling.df if sampling and old.cov_type == "survey" else np.inf
        variance = Sandwich(options.cov_type, old.covariance.matrix, df)
    fit = SimpleNamespace(
        options=options,
        solution=_new(old.estimate),
        maximum=old.audit and _new(old.audit.exact),
        ridge=old.ridge,
        ridge_search=old.ridge_search,
    )
    found = migrated(Rows.of(sample), fit, old.baseline, variance, {})
    if old.audit is None:
        return found
    return replace(found, fit=replace(found.fit, notes=audit_notes(found.fit, old.audit.discarded)))


_ENDINGS = "RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS"


def _sample_function(x: Any) -> Any:
    for each in x:
        yield abs(each.real[0] + each.conjugate()) < x


def _lengths(bytecode: bytes) -> dict[int, int]:
    """Give each instruction's length: its number and argument, and then a cache of zeros."""
    return {each[0]: len(each) for each in re.findall(rb"(?s)[^\0].(?:\0\0)*", bytecode)}


def is_native(bytecode: bytes) -> bool:
    """Each version of Python has renumbered the common instructions, or resized their caches."""
    found, ours = _lengths(bytecode), _lengths(_sample_function.__code__.co_code)
    return (
        found.keys() <= set(opmap.values())
        and opmap["RESUME"] in found
        and any(opmap.get(name) in found for name in _ENDINGS)
        and all(found.get(number, length) == length for number, length in ours.items())
    )
