import ctypes
import sys
import weakref

import pytest
from counting import counted
from support import run_python

from rushlight._backends import disk_cache
from rushlight._backends.cpu import jit


def answer(number):
    library = jit.Library(f"define i64 @f() {{ ret i64 {number} }}", ["f"])
    return ctypes.CFUNCTYPE(ctypes.c_int64)(library.addresses[0])()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_code_comes_from_disk_the_second_time(folder):
    with counted() as counts:
        assert [answer(1), answer(1), answer(2)] == [1, 1, 2]
    assert counts["KernelFromDisk"] == 1
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("damage", [lambda _: b"", lambda x: x[:-9], lambda x: x[:-1] + b"\x01"])
def test_a_damaged_file_is_compiled_again_and_repaired(folder, damage):
    answer(3)
    (path,) = folder.iterdir()
    good = path.read_bytes()
    path.write_bytes(damage(good))
    assert answer(3) == 3
    assert path.read_bytes() == good


def test_a_file_under_another_kernels_name_is_not_used(folder):
    answer(4), answer(5)
    first, second = folder.iterdir()
    first.write_bytes(second.read_bytes())
    assert [answer(4), answer(5)] == [4, 5]


def test_a_folder_that_cannot_be_made_costs_time_only(folder):
    folder.write_text("a file is in the way")
    assert answer(6) == 6


def test_trimming_keeps_to_the_limit_and_to_our_own_files(folder, monkeypatch):
    answer(7)
    (path,) = folder.iterdir()
    monkeypatch.setattr(disk_cache, "_CACHE_BYTES", 2 * path.stat().st_size)
    answer(8), answer(9)
    (folder / "notes.kernel").write_text("someone else's")
    disk_cache._trim(folder)
    assert len(list(folder.iterdir())) == 3
    assert (folder / "notes.kernel").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs private maps")
def test_code_finds_its_constants_when_free_pages_are_far_apart():
    source = """
        import ctypes, mmap
        from rushlight._backends.cpu.jit import Library
        IR = '''@k = internal constant [2 x double] [double 1.5, double 2.5]
            define double @f(i64 %i) {
                %p = getelementptr double, ptr @k, i64 %i
                %x = load double, ptr %p
                ret double %x
            }'''
        libraries = [Library(IR, ["f"])]
        pages = [mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE) for _ in range(20_000)]
        wall = mmap.mmap(-1, 2**33, mmap.MAP_PRIVATE, prot=0)  # As a large model's weights are.
        for page in pages[19_900:19_000:-50]:
            page.close()
            libraries.append(Library(IR, ["f"]))
        function = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64)
        print({function(each.addresses[0])(1) for each in libraries})
    """
    assert run_python(source) == "{2.5}\n"


def test_an_engine_goes_with_its_last_library(monkeypatch):
    monkeypatch.setattr(jit, "_LIBRARIES_PER_ENGINE", 1)
    kept = jit.Library("define i64 @f() { ret i64 7 }", ["f"])
    engine = weakref.ref(jit._engine(next(jit._library_numbers) - 1))
    assert answer(8) == 8 and engine() is not None
    assert ctypes.CFUNCTYPE(ctypes.c_int64)(kept.addresses[0])() == 7
    del kept
    assert engine() is None
