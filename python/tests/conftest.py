"""The package, installed by pip with the binary that the Rust tests use."""

import importlib
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
BINARY = Path(os.environ.get("KERNELSCOPE_TEST_BINARY", TARGET / "debug/kernelscope"))
PYTHONS = Path(os.environ.get("KERNELSCOPE_TEST_PYTHONS", TARGET / "conda"))
PYTORCH = Path(os.environ.get("KERNELSCOPE_TEST_PYTORCH", TARGET / "conda/pytorch-2.13"))
VERSIONS = [f"3.{minor}" for minor in range(9, 15)] + ["freethreading-3.13", "freethreading-3.14"]
PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """Runs `pip install`. The wheel has maturin's layout; scripts/check-install tests maturin's."""
    wheel = tmp_path_factory.mktemp("wheel") / "kernelscope-1.2-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for source in (ROOT / "python/kernelscope").glob("*.py"):
            archive.write(source, f"kernelscope/{source.name}")
        archive.write(BINARY, "kernelscope-1.2.data/scripts/kernelscope")
        for name, text in [
            ("METADATA", "Metadata-Version: 2.1\nName: kernelscope\nVersion: 1.2\n"),
            ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n"),
            ("RECORD", ""),
        ]:
            archive.writestr(f"kernelscope-1.2.dist-info/{name}", text)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--ignore-installed"]
    return lambda *options: subprocess.run([*pip, wheel, *options], check=True)


@pytest.fixture(scope="session")
def site(install, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    install("--prefix", prefix)
    return next(prefix.glob("lib/*/site-packages"))


@pytest.fixture(scope="session")
def kernelscope(site):
    sys.path.insert(0, str(site))
    return importlib.import_module("kernelscope")


@pytest.fixture(scope="session")
def environment(site, tmp_path_factory):
    """It has the package, and another `kernelscope` first on PATH, which must never run."""
    decoy = tmp_path_factory.mktemp("decoy") / "kernelscope"
    decoy.symlink_to("/bin/false")
    return {
        **os.environ,
        "PYTHONPATH": str(site),
        "PATH": f"{decoy.parent}:/usr/bin:/bin",
        "OCL_ICD_VENDORS": "/etc/OpenCL/vendors/",
    }


@pytest.fixture(scope="session")
def execute(environment):
    """Runs a command that must end with `status`."""

    def execute(*command, status=0, cwd=None, **variables):
        env = {**environment, **variables}
        done = subprocess.run(
            command, env=env, cwd=cwd, capture_output=True, text=True, timeout=300, check=False
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return execute


@pytest.fixture(scope="session")
def record(execute, tmp_path_factory):
    """Profiles a program of `programs`, and returns its trace and its output."""

    def record(python, program):
        trace = tmp_path_factory.mktemp("trace") / "run.kscope"
        return trace, execute(BINARY, "run", "-o", trace, python, PROGRAMS / program).stdout

    return record


@pytest.fixture(scope="session")
def trace(record):
    return record(sys.executable, "steps.py")[0]


@pytest.fixture(params=VERSIONS)
def python(request):
    return PYTHONS / f"python-{request.param}/bin/python"
