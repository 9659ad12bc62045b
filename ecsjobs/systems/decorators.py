"""`@system`, `@chunk_system` and `@job`."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, Protocol, get_origin, overload

from ecsjobs.schema import terms
from ecsjobs.schema.access import Mode
from ecsjobs.schema.annotations import evaluate, visible_names
from ecsjobs.schema.builtin import Time
from ecsjobs.schema.cells import EachCell
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.layout import find_layout
from ecsjobs.schema.states import can_be_state
from ecsjobs.systems import mistakes
from ecsjobs.systems.system import Parameter, System

SystemRefs = System | str | Iterable[System | str]
_USUAL_ANNOTATIONS = {"commands": "Commands", "entity": "Entity", "rng": "Rng", "time": "Read[Time]"}


class SystemDecorator(Protocol):
    @overload
    def __call__(
        self,
        function: Callable[..., None],
        /,
        *filters: Any,
        python: bool = ...,
        after: SystemRefs = ...,
        before: SystemRefs = ...,
        name: str | None = ...,
        unchecked: bool = ...,
        order: Literal["rows", "random"] = ...,
    ) -> System: ...
    @overload
    def __call__(
        self,
        *filters: Any,
        python: bool = ...,
        after: SystemRefs = ...,
        before: SystemRefs = ...,
        name: str | None = ...,
        unchecked: bool = ...,
        order: Literal["rows", "random"] = ...,
    ) -> Callable[[Callable[..., None]], System]: ...


def _decorator(kind: str, doc: str) -> Any:
    def decorate(
        *filters: Any,
        python: bool = False,
        after: SystemRefs = (),
        before: SystemRefs = (),
        name: str | None = None,
        unchecked: bool = False,
        order: str = "rows",
        **unknown: Any,
    ) -> Any:
        for option in unknown:
            raise DeclarationError(
                f"`@{kind}` has no option `{option}`, only python, after, before, name, unchecked and order. "
                "Filters come first and unnamed, as in `@system(Without[Frozen])`."
            )
        for given in filters:
            if (
                isinstance(given, type)
                and not find_layout(given)
                and given.__module__.split(".")[0] != "ecsjobs"
            ):
                raise DeclarationError(
                    f"`@{kind}` got the class {given.__name__}. It goes on a function, and takes filters "
                    "such as `With[...]`. Declare data with `@component`."
                )

        def declare(function: Any, filters: tuple[Any, ...] = filters) -> System:
            has_options = filters or python or after or before or unchecked or order != "rows"
            if isinstance(function, System) and function.kind == kind and name and not has_options:
                return dataclasses.replace(function, name=_checked_name(name), after=(), before=())
            function = (
                function.function if isinstance(function, System) else getattr(function, "py_func", function)
            )
            title = name if name is not None else getattr(function, "__name__", type(function).__name__)
            try:
                _checked_name(title)
                parameters, checked = _parameters(function, kind, python), tuple(map(_filter, filters))
                if not isinstance(order, str) or order not in ("rows", "random"):
                    raise DeclarationError(
                        f'`order` is "rows" or "random", not {order!r:.80}. To order systems, use '
                        "`after` and `before`."
                    )
                if order == "random":
                    parameters = tuple(
                        Parameter(each.name, each.term.in_random_order()) for each in parameters
                    )
                declared = System(
                    function,
                    kind,
                    title,
                    parameters,
                    checked,
                    python,
                    _system_refs(after),
                    _system_refs(before),
                    unchecked,
                    order,
                )
                _check_whole(declared)
                mistakes.check(declared)
            except DeclarationError as error:
                raise DeclarationError(f"{kind} `{title}`: {error}") from None
            return declared

        if filters and _is_body(filters[0]):
            return declare(filters[0], filters[1:])
        return declare

    decorate.__name__ = decorate.__qualname__ = kind
    decorate.__doc__ = f"""{doc}

    Use it bare, or with filters such as `Without[Frozen]`. With `python=True` the body runs uncompiled, on
    the calling thread. `after` and `before` take systems or their names. `unchecked` drops index checks.
    With `order="random"` a `@system` visits its entities one at a time, in a new order each run.
    """
    return decorate


system: SystemDecorator = _decorator(
    "system", "Run a function once for each matching entity. Fields are scalars."
)
chunk_system: SystemDecorator = _decorator(
    "chunk_system", "Run a function once for each chunk. Fields are arrays."
)
job: SystemDecorator = _decorator(
    "job", "Run a function once a frame. It reaches entities through `Query` parameters."
)


def _checked_name(name: Any) -> str:
    if not isinstance(name, str) or not name:
        raise DeclarationError("`name` is text that is not empty.")
    return name


def _is_body(given: Any) -> bool:
    is_term = isinstance(given, type) or hasattr(given, "__origin__") or find_layout(type(given))
    return callable(given) and not is_term


def _system_refs(given: Any) -> tuple[System | str, ...]:
    if isinstance(given, System | str):
        return (given,)
    if isinstance(given, Iterable):
        return tuple(system for item in given for system in _system_refs(item))
    raise DeclarationError(f"`after` and `before` take systems or their names, not {given!r:.80}.")


def _filter(written: Any) -> terms.Term:
    if isinstance(written, list | tuple):
        raise DeclarationError("pass each filter as its own argument, not in a list.")
    term = terms.as_term(written)
    if term and term.selects and not term.kinds:
        return term
    if term and not term.kinds:
        raise DeclarationError(term.misplaced("system"))
    if term is None and isinstance(written, type):
        raise DeclarationError(f"a bare class is not a filter. Write `With[{written.__name__}]`.")
    raise DeclarationError(f"`{term or written}` is not a filter. Make it the annotation of a parameter.")


def _parameters(function: Any, kind: str, python: bool) -> tuple[Parameter, ...]:
    if not (
        inspect.isfunction(function) or (python and callable(function) and not isinstance(function, type))
    ):
        raise DeclarationError(
            f"a compiled body is a plain function, not {function!r:.80}. Try `python=True`."
        )
    if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
        raise DeclarationError("a body runs to its end each time. Remove `yield` or `async`.")
    names = visible_names(getattr(inspect.unwrap(function), "__globals__", None))
    annotations = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            raise DeclarationError(f"`{parameter}` is not a plain parameter. Name each one, without `*`.")
        with _about(name):
            annotations[name] = evaluate(parameter.annotation, names)
    over_cells = any(isinstance(annotation, EachCell) for annotation in annotations.values())
    found = []
    for name, annotation in annotations.items():
        with _about(name):
            found.append(Parameter(name, _term(name, annotation, kind, python, over_cells)))
    return tuple(found)


@contextlib.contextmanager
def _about(parameter: str) -> Iterator[None]:
    try:
        yield
    except DeclarationError as error:
        raise DeclarationError(f"parameter `{parameter}`: {error}") from None


def _term(name: str, annotation: Any, kind: str, python: bool, over_cells: bool) -> terms.Term:
    term = None if annotation is inspect.Parameter.empty else terms.as_term(annotation)
    if term is None:
        raise DeclarationError(_guess(name, annotation))
    if not term.kinds:
        raise DeclarationError(term.misplaced(kind))
    if term.runs_alone and not (python and kind == "job"):
        raise DeclarationError(
            "only `@job(python=True)` takes a World. Use `Query` and `Commands` parameters."
        )
    if kind not in term.kinds and not (over_cells and "job" in term.kinds):
        fix = f"Use `@{term.kinds[0]}`" + (f", or `Query[{term}]`." if term.in_queries else ".")
        raise DeclarationError(f"a {kind} cannot take `{term}`. {fix}")
    for layout in (layout for layout in term.reached() if layout.is_object and not python):
        raise DeclarationError(
            f"{layout} is a Python object. Add `python=True`, or filter on it with `With`."
        )
    return term


def _guess(name: str, annotation: Any) -> str:
    """What was probably meant by an annotation that is no term."""
    if name == "dt":
        return "the time step is a resource. Take `time: Read[Time]` and use `time.dt`."
    if name == "self":
        return "a system is a function, not a method. Move it out of the class, and its state to a resource."
    if annotation is inspect.Parameter.empty:
        meant = _USUAL_ANNOTATIONS.get(name, "Read[Position]")
        return f"it needs an annotation that says what it is, as in `{name}: {meant}`."
    if annotation is int and name in ("e", "id", "eid", "ent", "entity"):
        return f"an id is annotated `{name}: Entity`."
    if annotation in (int, float, bool):
        return "a system takes no plain values. Use a module constant, or a field of a `@resource`."
    cls = next(iter(getattr(annotation, "__args__", ())), annotation)
    shown = getattr(cls, "__name__", repr(cls))
    if getattr(cls, "__module__", "").startswith(("random", "numpy.random")):
        return f"random numbers come from `{name}: Rng`, which repeats exactly on any workers."
    if cls is Time or (can_be_state(cls) and not find_layout(cls)):
        return f"say how it is used: `{name}: Read[{shown}]`."
    if isinstance(cls, type) and (layout := find_layout(cls)):
        if layout.role == "component" and get_origin(annotation) in (list, set, Iterable, Sequence):
            return f"other entities come from a query, as in `{name}: Query[Read[{shown}]]`."
        words = {"event": ("Send", "Receive"), "relation": ("Links",)}.get(layout.role, ("Read", "Write"))
        return f"say how it is used: {' or '.join(f'`{name}: {word}[{shown}]`' for word in words)}."
    if getattr(cls, "__module__", "").startswith("ecsjobs") and hasattr(cls, "__class_getitem__"):
        return f"`{shown}` needs its brackets, as in `{shown}[...]`."
    return (
        f"`{shown}` is not something a system can take. Declare it with `@component` or `@resource`, and use "
        "`Read[...]`."
    )


def _check_whole(declared: System) -> None:
    if declared.kind == "job" and declared.filters:
        raise DeclarationError(
            "a job has no entities of its own to filter. Put the filter in a `Query[...]`."
        )
    _check_cells(declared)
    if declared.is_random and (declared.kind != "system" or declared.each_terms or declared.parents_first):
        raise DeclarationError(
            '`order="random"` is for a `@system` that visits entities, with no `Each` or `Parent`. In a job, '
            "loop over `rng.permutation(n)`."
        )
    if declared.has_entities and not declared.selection.terms and not declared.parents_first:
        raise DeclarationError(
            "it names no entities. Add a component or `entity: Entity`; or use `@job` to run once."
        )
    if declared.parents_first and declared.selection.changed:
        raise DeclarationError("`Parent` does not go with `Changed`: a child would miss its parent's change.")
    seen: dict[Any, Parameter] = {}
    written = {access.layout for access in declared.accesses if access.mode is Mode.WRITE}
    readable = {layout for term in declared.terms if term.writes_late for layout in term.reached()}
    for parameter in declared.parameters:
        term = parameter.term
        term.check_beside(declared.terms)
        key = next((layout for layout in term.reached() if layout.role == "resource"), term)
        if key in readable and not any(term.reached().values()):
            continue
        if (term.only_once or key in written) and key in seen:
            raise DeclarationError(f"`{seen[key]}` and `{parameter}` are the same thing. Keep one.")
        seen[key] = parameter


def _check_cells(declared: System) -> None:
    if not declared.each_terms:
        if declared.takes_cell_index:
            raise DeclarationError(
                "`Index` is a cell's position, so it needs a parameter such as `Each[Heat]`."
            )
        return
    for term in (*declared.selection.terms, *(term for term in declared.terms if term.parents_first)):
        raise DeclarationError(
            f"with `{declared.each_terms[0]}` it visits cells, which have no `{term}`. "
            "Reach entities through a `Query[...]` parameter."
        )
    first, *others = (field for term in declared.each_terms for field in term.layout.arrays)
    for other in (field for field in others if field.type.length != first.type.length):
        raise DeclarationError(
            f"`Each` needs arrays of one shape, but {first} has {first.type.length} dimension(s) and "
            f"{other} has {other.type.length}. Move one to a resource of its own."
        )
