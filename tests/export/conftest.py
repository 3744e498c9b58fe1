import pytest

from rushlight import _cli


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    _cli.main(["cpp", str(folder)])
    return folder
