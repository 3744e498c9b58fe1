"""Write docs/ops.md and docs/cpp-ops.md. The families and the fallbacks come from tests/samples."""

import functools
import importlib
import inspect
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from samples import FAMILIES, FAMILY_OF
from samples.fallbacks import ALWAYS, SOMETIMES

import rushlight as rl
from rushlight._cpp.headers import ops_in_cpp
from rushlight._ops import table

INTRODUCTION = """\
# Ops

The {count} ops of the op table, by family. `scripts/ops-page` writes this page, and
[a test](testing.md#samples) runs every op to check its status.

| Term | Meaning |
| --- | --- |
| function, method | `rushlight.NAME` and `Tensor.NAME` |
| in-place | `NAME_`, as a method, a function or both |
| `nn.functional`, `linalg`, ... | `NAME` in that module |
| `a`/`b` | Two names of one op |
| Compiled | Recorded and fused, or needs no kernel, as with a view |
| Falls back | Runs on the host at the call, and is [counted](laziness.md#counters) as `aten::OP` |

Any op that computes with complex numbers falls back too. `rand`, `randn` and the like draw their
numbers on the host; that needs no barrier, so it is not counted as a fallback.
"""
CPP_INTRODUCTION = """\
# Ops in C++

Of the {count} ops of the op table, {both} are in both Python and [C++](cpp.md), and the rest in
Python alone. `from_blob`, `slice` and `load_safetensors` are in C++ alone, where Python has
`frombuffer`, indexing and the `safetensors` package. `scripts/ops-page` writes this page, and a
test compares each op that is in both.

An exported model is not limited to these. It can use any op that is [compiled](ops.md), but for
random draws.
"""
_BOTH = "Both"
_WHY_NOT = {
    "Random": "C++ has no generator of random numbers",
    "Lists of tensors": "they serve optimizers, and C++ does not train",
    "Queries and settings": "those that C++ needs are methods of its `Tensor`",
    **dict.fromkeys(
        ("Convolution and pooling", "Resampling", "Normalization"),
        "their kernels depend on their options, so export a model that calls them",
    ),
}


@functools.cache
def _places() -> dict[str, dict[str, object]]:
    """Return what is offered in each form but the in-place one."""
    modules = {f"`{name}`": f"rushlight.{name}" for name in sorted(table.namespaces)}
    offered = {form: vars(importlib.import_module(name)) for form, name in modules.items()}
    return {"function": vars(rl), "method": vars(rl.Tensor), **offered}


def _forms(entry: table.Op) -> Iterator[str]:
    name, places = entry.function.__name__, _places()
    ops = {each.function for each in table.OPS.values()}
    for form, members in places.items():
        member = members.get(name)
        # A form with another signature, such as Tensor.where, is a plain function round the op.
        wraps = "." not in entry.name and inspect.isfunction(member) and member not in ops
        if wraps or member is entry.function:
            yield form
    if "." not in entry.name and any(f"{name}_" in members for members in places.values()):
        yield "in-place"


def _names(entry: table.Op) -> str:
    members = vars(rl) | dict(vars(rl.Tensor))
    aliases = [name for name, each in members.items() if each is entry.function and name[0] != "_"]
    return "/".join(
        f"`{name}`" for name in dict.fromkeys([entry.function.__name__, *sorted(aliases)])
    )


def _status(name: str) -> str:
    if name in ALWAYS:
        return f"Falls back: {ALWAYS[name]}"
    if name in SOMETIMES:
        reason, when, _ = SOMETIMES[name]
        return f"Compiled, but falls back {when}: {reason}"
    return "Compiled"


def _rows(family: str) -> Iterator[str]:
    groups = defaultdict(list)
    for name, entry in table.OPS.items():
        if FAMILY_OF[name] == family:
            groups[_status(name), ", ".join(_forms(entry))].append(_names(entry))
    for (status, forms), names in sorted(groups.items()):
        yield f"| {', '.join(sorted(names))} | {forms} | {status} |\n"


def page() -> str:
    header = "| Ops | Forms | Status |\n| --- | --- | --- |\n"
    sections = (f"\n## {family}\n\n{header}{''.join(_rows(family))}" for family in FAMILIES)
    return INTRODUCTION.format(count=len(table.OPS)) + "".join(sections)


def _in_cpp(name: str, present: list[str]) -> str:
    if name in present:
        return _BOTH
    if name in ALWAYS:
        return "Python: there is no compiled kernel"
    return f"Python: {_WHY_NOT.get(FAMILY_OF[name], 'no C++ function has been written')}"


def cpp_page() -> str:
    present, groups = ops_in_cpp(), defaultdict(list)
    for name in sorted(table.OPS):
        groups[FAMILY_OF[name], _in_cpp(name, present)].append(f"`{name}`")
    lines = [CPP_INTRODUCTION.format(count=len(table.OPS), both=len(present))]
    for family in FAMILIES:
        rows = [
            f"| {', '.join(x)} | {key[1]} |"
            for key, x in sorted(groups.items())
            if key[0] == family
        ]
        lines += [f"## {family}", "", "| Ops | Where, and why |", "| --- | --- |", *rows, ""]
    return "\n".join(lines)


if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs/ops.md").write_text(page())
    (Path(__file__).parents[1] / "docs/cpp-ops.md").write_text(cpp_page())
