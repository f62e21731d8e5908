import pytest

from tests.install.support import PIP, copy_checkout, run_process


@pytest.fixture(scope="package")
def source(tmp_path_factory):
    return copy_checkout(tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="package")
def wheel(source, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("dist")
    run_process(*PIP, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", output_directory, source)
    [wheel_path] = output_directory.glob("*.whl")
    return wheel_path
