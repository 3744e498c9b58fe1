"""The faults that docs/profiling.md plants in the training example are found as it says."""

import re
from pathlib import Path

from reports import command, contents_of, sources

PROJECT = Path(__file__).resolve().parents[2]
MANUAL = (PROJECT / "docs/profiling.md").read_text("utf-8")
SLOW, NAN = (diff.splitlines() for diff in re.findall(r"```diff\n(.*?)```", MANUAL, re.DOTALL))
TINY = ["--width", 16, "--heads", 2, "--layers", 1, "--context", 8, "--batch", 8, "--sample", 1]


def plant(folder, diff, characters):
    """Write the changed example and a text. Return the first new line, and its number."""
    old, new = ("\n".join(x[1:] for x in diff if x[0] in signs) for signs in (" -", " +"))
    example = (PROJECT / "examples/char_gpt.py").read_text("utf-8")
    assert example.count(old) == 1
    (folder / "char_gpt.py").write_text(example := example.replace(old, new), "utf-8")
    (folder / "book.txt").write_text("abcdefghi\n" * (characters // 10))
    planted = next(x[1:] for x in diff if x[0] == "+")
    return planted.strip(), example.splitlines().index(planted) + 1


def test_the_slow_line_tops_the_profile(tmp_path):
    line, number = plant(tmp_path, SLOW, 300_000)
    arguments = ["char_gpt.py", "book.txt", *TINY, "--steps", 30]
    # With no compiles to compete, the line leads by so much that no load can change the order.
    done = command(tmp_path, "profile", *arguments, RUSHLIGHT_MODE="eager")
    assert done.returncode == 0, done.stderr
    top = done.stdout.partition("Calls  Line\n")[2].splitlines()[0]
    assert top.endswith(f"char_gpt.py:{number}  {line}")
    assert f"char_gpt.py:{number}  {line}" in MANUAL
    assert sources(contents_of(tmp_path / "rushlight-profile.html"))[0] == line


def test_the_trap_names_the_line_that_made_the_nan(tmp_path):
    _, number = plant(tmp_path, NAN, 1000)
    arguments = ["char_gpt.py", "book.txt", *TINY, "--steps", 3]
    assert "training has diverged" in command(tmp_path, "run", *arguments).stderr
    done = command(tmp_path, "run", "--trap-nonfinite", *arguments, RUSHLIGHT_MODE="compiled")
    message = done.stderr.splitlines()[-1]
    assert done.returncode == 1 and message.startswith("FloatingPointError: SqrtBackward0 made inf")
    for text in (message, " ".join(MANUAL.split())):
        assert re.search(rf"the backward pass of sqrt at \S*char_gpt.py, line {number}\b", text)
