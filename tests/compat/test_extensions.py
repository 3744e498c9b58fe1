"""Which compiled modules are taken to link libtorch."""

import pytest

from rushlight.compat import _extensions


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        (b"\0libc10.so\0libtorch_cpu.so\0", True),
        (b"\0@rpath/libtorch_cpu.dylib\0", True),
        (b"\0c10.dll\0torch_cpu.dll\0", True),
        (b"\0src/torch_cpu.cpp\0", False),
        (b"", False),
    ],
)
def test_the_name_is_known_on_every_system(tmp_path, contents, expected):
    (tmp_path / "module").write_bytes(contents)
    assert _extensions.links_libtorch(tmp_path / "module") is expected


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [(10, 900, True), (900, 10, True), (90, 90, True), (500, 500, False)],
)
def test_a_large_file_is_read_only_at_its_ends(tmp_path, monkeypatch, before, after, expected):
    monkeypatch.setattr(_extensions, "_SEARCHED_BYTES", 100)
    (tmp_path / "module").write_bytes(bytes(before) + b"libtorch_cpu.so" + bytes(after))
    assert _extensions.links_libtorch(tmp_path / "module") is expected
