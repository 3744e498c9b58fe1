import sys

import pytest

from rushlight._backends.cuda import cudnn, libraries

EXTRA = r"could not be loaded.*rushlight\[cuda\]"


@pytest.mark.parametrize("name", ["cuda.pathfinder", "cudnn"])
def test_a_missing_package_names_the_extra(monkeypatch, name):
    pytest.importorskip("cuda.pathfinder")
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(RuntimeError, match=f"{name} {EXTRA}"):
        cudnn.frontend.__wrapped__()


def test_a_missing_library_or_header_names_the_extra(monkeypatch):
    finder = pytest.importorskip("cuda.pathfinder")

    def absent(name):
        raise finder.DynamicLibNotFoundError(name)

    monkeypatch.setattr(finder, "load_nvidia_dynamic_lib", absent)
    monkeypatch.setattr(finder, "find_nvidia_header_directory", lambda name: None)
    for find in (libraries.load, libraries.headers):
        with pytest.raises(RuntimeError, match=f"cudart.*{EXTRA}"):
            find("cudart")
