"""The header that declares an exported model's class."""

from __future__ import annotations

import re
import string
from pathlib import Path

from rushlight._cpp.objects import PREFIX

_TEMPLATE = Path(__file__).with_name("model.hpp.template")
_TAKEN = frozenset(
    """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t
    char32_t class compl concept const const_cast constexpr continue decltype default delete do
    double dynamic_cast else enum explicit export extern false float for friend goto if inline
    int long main mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires return rushlight short signed sizeof
    static static_assert static_cast std struct switch template this thread_local throw true try
    typedef typeid typename union unsigned using virtual void volatile
    wchar_t while xor xor_eq""".split()  # noqa: SIM905
)


def can_be_namespace(name: str) -> bool:
    is_plain = re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", name) is not None
    return is_plain and name not in _TAKEN


def text(name: str, input_count: int, output_count: int) -> str:
    tensor, results = "::rushlight::Tensor", [f"results[{at}]" for at in range(output_count)]
    return string.Template(_TEMPLATE.read_text("utf-8")).substitute(
        name=name,
        symbol=f"{PREFIX}_model_{name}",
        parameters=", ".join(f"const {tensor}& input{at}" for at in range(input_count)),
        inputs=", ".join(f"input{at}" for at in range(input_count)),
        returns=tensor
        if output_count == 1
        else f"::std::tuple<{', '.join([tensor] * output_count)}>",
        results=results[0] if output_count == 1 else f"{{{', '.join(results)}}}",
    )
