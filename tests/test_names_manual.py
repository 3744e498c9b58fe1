"""The examples in docs/names.md do what they say."""

import re
from pathlib import Path

import pytest

PAGE = Path(__file__).resolve().parents[1] / "docs" / "names.md"
RAISES = re.compile(r"^(.+?)  # RuntimeError: (.+)$", re.MULTILINE)


def expecting(line):
    return f"with pytest.raises(RuntimeError, match={re.escape(line[2])!r}): {line[1]}"


@pytest.mark.usefixtures("every_mode")
def test_the_code_blocks_run_as_one_program():
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    program, errors = RAISES.subn(expecting, "".join(blocks))
    assert errors
    exec(compile(program, PAGE.name, "exec"), {"pytest": pytest})
