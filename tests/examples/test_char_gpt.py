"""examples/char_gpt.py, with a tiny model."""

import re

import pytest

TINY = ["--width", 16, "--heads", 2, "--layers", 1, "--context", 8, "--batch", 8, "--sample", 20]
LINE = "éclair 日本\n"


def last_loss(done):
    assert done.returncode == 0, done.stderr
    return float(re.search(r"last loss: (.*)", done.stdout)[1])


@pytest.fixture
def text_file(tmp_path):
    path = tmp_path / "my text.txt"
    path.write_text(LINE * 20, "utf-8")
    return path


def test_it_learns_a_repeated_line(run, text_file):
    done = run("char_gpt.py", text_file, *TINY, "--steps", 150, "--lr", 0.03, "--dropout", 0.05)
    assert last_loss(done) < 0.05
    assert done.stdout.endswith(LINE * 2 + "\n")
    assert "150/150" in done.stderr and "loss=" in done.stderr


def test_compiled_training_reaches_pytorchs_loss(run, text_file):
    ours, theirs = (
        last_loss(run("char_gpt.py", text_file, *TINY, "--steps", 10, "--lr", 0.02, on=on))
        for on in ("compiled", "torch")
    )
    assert ours == pytest.approx(theirs, abs=0.0011)  # One unit of the last printed digit.


@pytest.mark.slow
def test_training_on_a_gpu_reaches_pytorchs_loss(run, text_file, gpu):
    options = [text_file, *TINY, "--steps", 10, "--lr", 0.02]
    ours = last_loss(run("char_gpt.py", *options, "--device", gpu, on="compiled"))
    assert ours == pytest.approx(last_loss(run("char_gpt.py", *options, on="torch")), abs=0.0011)


def test_it_trains_on_the_projects_own_text_by_default(run):
    done = run("char_gpt.py", *TINY, "--steps", 2, on="eager")
    assert 3 < last_loss(done) < 6
    assert int(done.stdout.split()[0].replace(",", "")) > 100_000


@pytest.mark.parametrize(
    ("encoding", "newline", "options"),
    [("utf-8-sig", "\r\n", []), ("utf-16", "\n", ["--encoding", "utf-16"])],
)
def test_how_a_file_was_saved_does_not_matter(run, text_file, encoding, newline, options):
    arguments = ["char_gpt.py", text_file, *TINY, "--steps", 1]
    plain = run(*arguments, on="eager").stdout
    assert plain.startswith("200 characters, 10 distinct")
    text_file.write_text(LINE * 20, encoding, newline=newline)
    assert run(*arguments, *options, on="eager").stdout == plain


@pytest.mark.parametrize(
    ("contents", "options", "cause"),
    [
        (None, [], "cannot read"),
        (b"", [], "is empty"),
        (b"12345678", [], "too short"),
        ("déjà vu, again".encode("latin-1"), [], "--encoding"),
        (b"long enough text", ["--encoding", "morse"], "morse is not a known text encoding"),
        (b"long enough text", ["--steps", 0], "--steps must be above 0"),
        (b"long enough text", ["--heads", 3], "multiple of --heads"),
    ],
)
def test_bad_input_is_explained(refusal, tmp_path, contents, options, cause):
    path = tmp_path / "input.txt"
    if contents is not None:
        path.write_bytes(contents)
    assert cause in refusal("char_gpt.py", path, *TINY, *options)
