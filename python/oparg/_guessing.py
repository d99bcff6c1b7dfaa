"""The sizes of the outputs of an op that declares no shape rules.

Its planner takes plain numbers, so it is asked at the present sizes and at a few others. If each output dim follows
`(size + phase) // period * step` plus a constant, which covers copies, concatenations and windows, that is the guess.
A symbol that fits no such formula is fixed at its value.

A guess is never trusted. Under `torch.compile`, a guard compares it with the planner's answer for each new set of
sizes. Where no guard is possible, the traced program checks it against the real output.
"""

import functools
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import torch
from torch._dynamo import guards
from torch._dynamo.source import ShapeEnvSource
from torch._guards import CompileContext, TracingContext
from torch.utils._pytree import tree_leaves

from ._native import Op
from ._tracing import Output, plan

# How far away the slope is measured: a multiple of the usual strides and block sizes.
_FAR = 480
_MAX_PERIOD = 32
# Stands for the sizes that depend on data. It is larger than most windows.
_SUPPOSED = 2 * _FAR
# How many sets of sizes a guard remembers the answer for.
_REMEMBERED = 4096

# A size for each of a call's symbols, in their order.
_Sizes = tuple[Any, ...]
# Gives the dims of all outputs in one list.
_Formula = Callable[[_Sizes], list[Any]]
# What a symbol at some size adds to one dim.
_Term = Callable[[Any], Any]

# For each form of a call, the sizes and the dims at which a guess was compiled.
_compiled: dict[tuple[Any, ...], dict[_Sizes, list[int]]] = {}
# For each compilation, the calls that it has a guard for. PyTorch traces each several times.
_guarded: "weakref.WeakKeyDictionary[Any, set[tuple[Any, ...]]]" = weakref.WeakKeyDictionary()


def outputs(op: "Op[..., Any]", args: Mapping[str, Any], wanted: Iterable[int]) -> list[Output]:
    """The dims are right for the outputs whose numbers are `wanted`. The others have only their rank."""
    call = _Call(op, args, set(wanted))
    dims = iter(_dims(call) if call.symbols else call.present)
    return [
        Output(number, [next(dims) if number in call.wanted else 0 for _ in range(rank)], dtype)
        for number, rank, dtype in call.kinds
    ]


class _Call:
    """A traced call, which can be planned at other sizes. It keeps no tensor that holds data."""

    def __init__(self, op: "Op[..., Any]", args: Mapping[str, Any], wanted: set[int]) -> None:
        self.op, self.args, self.wanted = op, args, wanted
        sizes = list(_sizes_in(args))
        found = {size.node.expr: size for size in sizes if isinstance(size, torch.SymInt)}
        self.symbols = tuple(found.values())
        # These stay as they are now, even if PyTorch later finds that two symbols are equal.
        self.places = {size.node._expr: list(found).index(size.node.expr) for size in sizes if type(size) is not int}
        self.expressions = list(found)
        hints = [symbol.node.hint for symbol in self.symbols]
        self.depends_on_data = None in hints

        # The op may need a size that depends on data to equal another of the call's.
        others = {size for size in [*sizes, *hints] if type(size) is int} if self.depends_on_data else set()
        refusals = []
        for supposed in [_SUPPOSED, *sorted(others, reverse=True)]:
            self.sizes = tuple(supposed if hint is None else hint for hint in hints)
            try:
                self.kinds, self.present = self.plan(self.sizes)
                return
            except ValueError as refusal:
                refusals.append(refusal)
        if self.depends_on_data:
            raise ValueError(
                f"{op.name}: it declares no shape rules, and its planner refuses the values that were tried for a size "
                "that depends on data: declare it with #[op]"
            ) from refusals[0]
        raise refusals[0]

    def plan(self, sizes: _Sizes) -> tuple[list[tuple[int, int, str]], list[int]]:
        """The number, rank and dtype of each output, and the dims of those that are wanted in one list."""
        planned = plan(self.op, self.args, lambda size: sizes[self.places[size.node._expr]])
        kinds = [(number, len(dims), dtype) for number, dims, dtype, _ in planned]
        return kinds, [dim for number, dims, *_ in planned if number in self.wanted for dim in dims]

    def dims_at(self, sizes: _Sizes) -> list[int] | None:
        """None if the op refuses these sizes. If they change a rank or a dtype, the dims fit no formula."""
        try:
            kinds, dims = self.plan(sizes)
        # A planner in Python may refuse in any way, as with an `assert`.
        except Exception:
            return None
        return dims if kinds == self.kinds else [-1] * len(self.present)

    def form(self) -> tuple[Any, ...]:
        """All that it consists of but the symbols' names and values."""

        def blanked(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                return value.dtype, value.device, blanked(value.shape)
            if isinstance(value, list | tuple):
                return tuple(map(blanked, value))
            if isinstance(value, torch.SymInt):
                return "symbol", self.places[value.node._expr]
            return type(value) if isinstance(value, torch.SymFloat | torch.SymBool) else value

        return self.op, *((name, blanked(value)) for name, value in self.args.items())


def _sizes_in(args: Mapping[str, Any]) -> Iterator[Any]:
    for leaf in tree_leaves(list(args.values())):
        if isinstance(leaf, torch.Tensor):
            yield from leaf.shape
        elif isinstance(leaf, torch.SymInt):
            yield leaf


def _dims(call: _Call) -> list[Any]:
    formula, unfitted = _guess(call)
    if any(call.symbols[at].node.hint is None for at in unfitted):
        return [torch.library.get_ctx().new_dynamic_size() for _ in call.present]
    for at in unfitted:
        # Asking for a plain value makes a guard.
        int(call.symbols[at])
    if len(unfitted) == len(call.symbols):
        return call.present
    if call.depends_on_data or not _is_compiling():
        return [_checked(dim) for dim in formula(call.symbols)]

    # PyTorch's caches on disk know nothing of our guard, and would serve an earlier guess for the same graph.
    earlier = _compiled.setdefault(call.form(), {})
    if any(formula(sizes) != dims for sizes, dims in earlier.items()) or not _add_guard(call, formula):
        for symbol in call.symbols:
            int(symbol)
        return call.present
    earlier[call.sizes] = call.present
    return formula(call.symbols)


def _is_compiling() -> bool:
    """Whether this trace is by `torch.compile`, the only tracer that tests guards before each run."""
    has_context = CompileContext.current_compile_id() is not None and TracingContext.try_get() is not None
    return has_context and not torch.compiler.is_exporting()


def _checked(guess: Any) -> Any:
    """A size that the program reads from the real output, and asserts to be `guess`."""
    size = torch.library.get_ctx().new_dynamic_size()
    torch._check(size == guess)
    return size


def _add_guard(call: _Call, formula: _Formula) -> bool:
    """Makes the compiled code serve only sizes at which the planner agrees. False if this PyTorch has no way to."""
    if not hasattr(guards.GuardBuilder, "add_python_lambda_leaf_guard_to_root"):
        return False
    known = _guarded.setdefault(TracingContext.get().guards_context, set())
    if (key := (call.form(), *call.expressions)) in known:
        return True
    known.add(key)
    variables = list({variable for expression in call.expressions for variable in expression.free_symbols})
    sources = [call.symbols[0].node.shape_env.var_to_sources[variable][0] for variable in variables]

    @functools.lru_cache(_REMEMBERED)
    def planner_agrees(*values: int) -> bool:
        bound = list(zip(variables, values, strict=True))
        sizes = tuple(int(expression.subs(bound)) for expression in call.expressions)
        # If the op refuses these sizes, the call itself says why.
        return call.dims_at(sizes) in (None, formula(sizes))

    def create(builder: Any, _: Any) -> None:
        arguments = ", ".join(source.name() if callable(source.name) else source.name for source in sources)
        code, scope = [f"oparg_planner_agrees({arguments})"], {"oparg_planner_agrees": planner_agrees}
        builder.add_python_lambda_leaf_guard_to_root(code, code, guards._get_closure_vars() | scope)

    guards.install_guard(ShapeEnvSource().make_guard(create))
    return True


def _guess(call: _Call) -> tuple[_Formula, list[int]]:
    """A formula, and the positions of the symbols that it does not cover."""
    # By the positions of the symbols that change together.
    terms: dict[tuple[int, ...], list[_Term]] = {}

    def unfitted() -> list[int]:
        return [at for at in range(len(call.sizes)) if not any(at in group for group in terms)]

    def fit(*group: int) -> None:
        def dims_at(size: int) -> list[int] | None:
            return call.dims_at(tuple(size if at in group else own for at, own in enumerate(call.sizes)))

        if (found := _fit(dims_at, call.sizes[group[0]], call.present)) is not None:
            terms[group] = found

    def formula(sizes: _Sizes) -> list[Any]:
        dims = enumerate(call.present)
        return [dim + sum(own[at](sizes[group[0]]) for group, own in terms.items()) for at, dim in dims]

    for at in unfitted():
        fit(at)
    # The op may need symbols of equal value to stay equal.
    for value in {call.sizes[at] for at in unfitted()}:
        if len(equals := [at for at in unfitted() if call.sizes[at] == value]) > 1:
            fit(*equals)
    # Each was fitted alone, which cannot show a product of two.
    far = tuple(size if at in unfitted() else size + _FAR for at, size in enumerate(call.sizes))
    if len(terms) > 1 and call.dims_at(far) != formula(far):
        terms.clear()
    return formula, unfitted()


def _fit(dims_at: Callable[[int], list[int] | None], value: int, present: Sequence[int]) -> list[_Term] | None:
    """A term for each dim, as a size that is now `value` changes."""
    far = dims_at(value + _FAR)
    if far is None:
        return None
    slopes = [Fraction(there - here, _FAR) for there, here in zip(far, present, strict=True)]
    period = max((slope.denominator for slope in slopes), default=1)
    if period > _MAX_PERIOD:
        return None
    # PyTorch never lets a symbol stand for 0 or 1. A size that the op refuses needs no formula.
    tried = {size: dims_at(size) for size in [2, *range(value + 1, value + period + 1)]}
    seen = {size: dims for size, dims in tried.items() if dims is not None}
    terms = []
    for at, slope in enumerate(slopes):
        phases = (_term(value, slope, phase) for phase in range(slope.denominator))
        term = next((t for t in phases if all(present[at] + t(size) == dims[at] for size, dims in seen.items())), None)
        if term is None:
            return None
        terms.append(term)
    return terms


def _term(value: int, slope: Fraction, phase: int) -> _Term:
    period, step = slope.denominator, slope.numerator
    return lambda size: ((size + phase) // period - (value + phase) // period) * step if step else 0
