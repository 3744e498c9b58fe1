"""Write type stubs for what the op table fills in at import: `Tensor`, and the modules of ops.

The rest of the library is annotated inline. Many of our names hide built-ins, as `int` and
`Tensor.float` do, so a stub spells every type through its module.
"""

from __future__ import annotations

import ast
import importlib
import inspect
import pkgutil
import sys
import types
import typing
from collections.abc import Callable, Iterator, Sequence
from inspect import Parameter
from typing import Any

from rushlight import Tensor
from rushlight._names.use import DIM_PARAMETERS
from rushlight._ops import table

MODULES = ["", ".fft", ".functional", ".linalg", ".masked", ".nn.functional", ".return_types"]
MODULES += [".signal.windows", ".special"]
TENSOR_MODULE = "rushlight._tensor.tensor"
Operand = Tensor | complex


def stubs() -> dict[str, str]:
    """Return each stub's text, by its path within a wheel."""
    modules = [importlib.import_module(f"rushlight{each}") for each in MODULES]
    contents = {each: _offered(each) for each in modules}
    homes = _homes()
    found = {TENSOR_MODULE: _Stub(homes).of_tensor()}
    for module, offered in contents.items():
        name = module.__name__ + ".__init__" * hasattr(module, "__path__")
        found[name] = _Stub(homes).of_module(offered)
    return {name.replace(".", "/") + ".pyi": text for name, text in found.items()}


def _offered(module: types.ModuleType) -> dict[str, Any]:
    """Return the public names, and those that PyTorch offers with an underscore."""
    # Submodules are only named: to import them, the build would need all of our dependencies.
    inside = {each.name for each in pkgutil.iter_modules(getattr(module, "__path__", []))}
    return {
        name: types.ModuleType(f"rushlight.{name}") if name in inside else getattr(module, name)
        for name in dir(module)
        if (name[0] != "_" and name != "annotations")
        or name.startswith(("_foreach_", "__version__"))
    }


def _homes() -> dict[int, tuple[str, str]]:
    """Find where the source defines each class and function. `__module__` is for pickles."""
    homes = {}
    for name, module in list(sys.modules.items()):
        if name.startswith("rushlight.") and name.removeprefix("rushlight") not in MODULES:
            for node in ast.parse(inspect.getsource(module)).body:
                if isinstance(node, (ast.ClassDef, ast.FunctionDef)):
                    homes[id(getattr(module, node.name))] = name, node.name
    return homes


class _Stub:
    def __init__(self, homes: dict[int, tuple[str, str]]) -> None:
        self._homes = homes
        self._imported: dict[str, str] = {}

    def of_module(self, offered: dict[str, Any]) -> str:
        return self._text([x for name, value in offered.items() for x in self._entry(name, value)])

    def of_tensor(self) -> str:
        anything = self._type(Any)
        members = [f"def __init__(self, *args: {anything}, **kwargs: {anything}) -> None: ..."]
        for name, value in vars(Tensor).items():
            if name[0] != "_" or (name.endswith("__") and inspect.isfunction(value)):
                members += self._member(name, value)
        number = f"Number = {self._type(bool | int | float | complex)}"
        rest = f"def __getattr__(name: str) -> {anything}: ..."
        return self._text(["class Tensor:", *(f"    {each}" for each in members), number, rest])

    def _text(self, lines: list[str]) -> str:
        imports = [f"import {module} as {alias}" for module, alias in self._imported.items()]
        return "\n".join(["# Generated from the op table.", *imports, *lines, ""])

    def _entry(self, name: str, value: Any) -> Iterator[str]:
        if isinstance(value, types.ModuleType):
            package, _, last = value.__name__.rpartition(".")
            yield f"from {package} import {last} as {name}"
        elif id(value) in self._homes and not hasattr(value, "op"):
            module, defined = self._homes[id(value)]
            is_same = defined == name
            yield (
                f"from {module} import {name} as {name}"
                if is_same
                else f"{name} = {self._spelled(module, defined)}"
            )
        elif inspect.isfunction(value):
            yield self._function(name, value, is_method=False)
        elif isinstance(value, type):  # Made in a loop, as FloatTensor is.
            yield f"{name}: {self._spelled('typing', 'TypeAlias')} = {self._type(value)}"
        else:
            yield f"{name}: {self._type(type(value))}"

    def _member(self, name: str, value: Any) -> Iterator[str]:
        if isinstance(value, property):
            kind = self._type(typing.get_type_hints(value.fget).get("return", Any))
            yield f"@{self._spelled('builtins', 'property')}"
            yield f"def {name}(self) -> {kind}: {_docstring(value)}"
            if value.fset is not None:
                yield f"@{name}.setter"
                yield f"def {name}(self, value: {kind}) -> None: ..."
        elif inspect.isfunction(value):
            yield self._function(name, value, is_method=True)
        else:
            yield f"{name}: {self._type(type(value))}"

    def _function(self, name: str, function: Callable[..., Any], is_method: bool) -> str:
        parameters, result = _signature(function, is_method)
        shown = [
            each.replace(
                annotation=_Text(self._type(each.annotation)),
                default=each.empty if each.default is each.empty else _default(each.default),
            )
            for each in parameters
        ]
        if is_method and shown[0].kind is not Parameter.VAR_POSITIONAL:
            del shown[0]
        shown[:0] = [Parameter("self", Parameter.POSITIONAL_ONLY)] * is_method
        signature = inspect.Signature(shown, return_annotation=_Text(self._type(result)))
        return f"def {name}{signature}: {_docstring(function)}"

    def _spelled(self, module: str, name: str) -> str:
        alias = "_" + module.removeprefix("rushlight._").replace(".", "_")
        return f"{self._imported.setdefault(module, alias)}.{name}"

    def _type(self, kind: Any) -> str:
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if kind is None or kind is types.NoneType or kind is ...:
            return "..." if kind is ... else "None"
        if isinstance(kind, list):  # A Callable's parameters.
            return f"[{', '.join(map(self._type, kind))}]"
        if origin in (typing.Union, types.UnionType):
            return " | ".join(map(self._type, arguments))
        if origin is not None:
            return f"{self._type(origin)}[{', '.join(map(self._type, arguments))}]"
        if id(kind) in self._homes:
            return self._spelled(*self._homes[id(kind)])
        if isinstance(kind, type) and not kind.__module__.startswith("rushlight"):
            return self._spelled(kind.__module__, kind.__qualname__)
        return self._spelled("typing", "Any")


class _Text(str):
    """Shows in a signature without quotes."""

    __repr__ = str.__str__


def _default(value: Any) -> Any:
    return value if value is None or type(value) in (bool, int, str) else _Text("...")


def _docstring(documented: Any) -> str:
    return repr(inspect.getdoc(documented)) if documented.__doc__ else "..."


def _signature(function: Callable[..., Any], is_method: bool) -> tuple[list[Parameter], Any]:
    """Return the parameters and result that a caller sees, which are not always the body's."""
    origin = function.__code__.co_qualname
    is_in_place = origin.startswith("in_place_form.")
    if is_in_place:
        function = table.OPS[function.__name__.removesuffix("_")].function
    hints, entry = typing.get_type_hints(function), getattr(function, "op", None)
    signature = inspect.signature(function)
    parameters = [
        each.replace(annotation=_accepted(each, hints.get(each.name, Any), entry is not None))
        for each in signature.parameters.values()
    ]
    takes_any = any(each.kind is each.VAR_KEYWORD or each.name == "out" for each in parameters)
    if entry is not None and not (is_method or is_in_place or takes_any):
        outputs = Tensor | Sequence[Tensor] | None
        parameters.append(
            Parameter("out", Parameter.KEYWORD_ONLY, default=None, annotation=outputs)
        )
    is_formula = signature.return_annotation == "Array"
    is_tensor = is_in_place or is_formula or origin.endswith(".operator")
    return parameters, Tensor if is_tensor else hints.get("return", Any)


def _accepted(parameter: Parameter, hint: Any, is_op: bool) -> Any:
    if parameter.annotation == "Array":  # A formula's operand.
        return Operand | None if parameter.default is None else Operand
    if is_op and parameter.name in DIM_PARAMETERS and hint is not Any:
        takes_several = {Sequence[int], list[int]} & {hint, *typing.get_args(hint)}
        return hint | str | (Sequence[int | str] if takes_several else str)
    return hint
