"""The manual's examples run and print what it shows, its links lead somewhere, and its commands
parse. CONTRIBUTING.md has the rules for writing an example.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest

from rushlight import _cli

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
EXCERPT = re.compile(r"# An excerpt of (\S+)\n")
RAISES = re.compile(r"(\S.*?)  # (\w+Error): (.+)")
OUTPUTS = ("text", "llvm", "asm")


class Block(NamedTuple):
    language: str
    line: int  # Of its first line, from 0.
    text: str

    @property
    def runs(self):
        return self.language == "python" and not EXCERPT.match(self.text)


def blocks(page):
    text = page.read_text("utf-8")
    return [
        Block(x[2], text.count("\n", 0, x.start(3)), re.sub(f"(?m)^{x[1]}", "", x[3]))
        for x in FENCED.finditer(text)
    ]


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def each_of(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda page: page.name)


def expecting(line):
    if raises := RAISES.fullmatch(line):
        statement, kind, message = raises.groups()
        return f"with _Case().assertRaisesRegex({kind}, {re.escape(message)!r}): {statement}"
    return line


def program(page):
    """Each line keeps its number, so a traceback points into the page."""
    lines = ["from unittest import TestCase as _Case"]
    for block in blocks(page):
        if block.runs:
            lines += [""] * (block.line - len(lines))
            lines += map(expecting, block.text.splitlines())
    return "\n".join(lines) + "\n"


def shown_output(page):
    """Yield the language and text of each line that the page says its program prints."""
    follows_code = False
    for block in blocks(page):
        is_output = follows_code and block.language in OUTPUTS and not block.text.startswith("$ ")
        if is_output:
            yield from ((block.language, line) for line in block.text.splitlines())
        follows_code = is_output or block.runs


def plain(line):
    return re.sub(r"[^\s(]+\.py:\d+", "PLACE", " ".join(line.split()))


def assert_printed(shown, output):
    remaining = map(plain, output.splitlines())
    for language, line in shown:
        if line.strip() in ("", "..."):
            continue
        if language == "asm":  # Registers and order are LLVM's choice, and change with its version.
            assert line.split()[0] in output.split(), f"{line!r} is not in:\n{output}"
            continue
        pattern = re.compile(".*".join(map(re.escape, plain(line).split("..."))))
        assert any(map(pattern.fullmatch, remaining)), f"{line!r} is not next in:\n{output}"


def launcher(source, request):
    if "compat.install()" in source:
        return []
    if ranks := re.search(r"--nproc (\d+)", source):
        return ["-m", "rushlight", "run", "--nproc", ranks[1]]
    if '"cuda"' in source:
        request.getfixturevalue("emulated")  # It skips where no GPU can be emulated.
        return ["-m", "emulated_gpu", "run"]
    return ["-m", "rushlight", "run"]


@each_of(page for page in PAGES if any(block.runs for block in blocks(page)))
def test_the_examples_run_and_print_what_the_page_shows(page, tmp_path, request):
    source = program(page)
    (tmp_path / "page.py").write_text(source, "utf-8")
    settings = {
        "RUSHLIGHT_MODE": "auto",
        "PYTHONPATH": os.pathsep.join([str(ROOT / "src"), str(ROOT / "tests")]),
        "PYTHONWARNINGS": "error:rushlight's compiler failed",
        "PYTHONIOENCODING": "utf-8",
    }
    done = subprocess.run(
        [sys.executable, *launcher(source, request), "page.py"],
        cwd=tmp_path,
        env=os.environ | settings,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert_printed(shown_output(page), done.stdout)


@pytest.mark.usefixtures("every_mode")
def test_the_examples_of_names_hold_in_every_mode():
    exec(compile(program(ROOT / "docs/names.md"), "names.md", "exec"), {})


@each_of(page for page in PAGES if any(EXCERPT.match(block.text) for block in blocks(page)))
def test_excerpts_are_in_the_source(page):
    for block in blocks(page):
        if marked := EXCERPT.match(block.text):
            assert block.text[marked.end() :] in (ROOT / marked[1]).read_text("utf-8")


def anchors(page):
    """Return the names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


@each_of(PAGES)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def commands():
    """Yield the arguments of each ``rushlight`` command, also after ``$`` or another launcher."""
    for block in (each for page in PAGES for each in blocks(page)):
        for line in block.text.replace("\\\n", " ").splitlines():
            is_shell = block.language == "sh" or line.startswith("$ ")
            if is_shell and "rushlight" in (words := shlex.split(line, comments=True)):
                yield words[words.index("rushlight") + 1 :]


@pytest.mark.parametrize("words", list(commands()), ids=" ".join)
def test_commands_parse(words):
    """The command exits with status 2 if it refuses its words. What it would start is replaced."""
    actions = ("compat", "launching", "watching", "_print_info", "_write_cpp")
    with (
        mock.patch.multiple(_cli, **dict.fromkeys(actions, mock.DEFAULT)) as replaced,
        mock.patch.object(_cli.ranks, "start"),
    ):
        _cli.main(words)
    assert any(each.mock_calls for each in replaced.values())


@pytest.mark.parametrize("shown", [["b", "a"], ["a", "a"], ["c"], ["b ... 3"]], ids=str)
def test_output_that_was_not_printed_is_noticed(shown):
    output = "a\nb\nb 1 2\nc d\n"
    assert_printed([("text", "a"), ("text", "b ... 2")], output)
    with pytest.raises(AssertionError):
        assert_printed([("text", line) for line in shown], output)
