"""Builds the packages once, and makes fresh environments for them. These tests need a package index."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[2]
NOBODY = 65534
_DESCRIBE = """
import json, platform, sys, sysconfig
usable = platform.python_implementation() == "CPython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
print(json.dumps([usable, sys.version_info[:3], sys.base_prefix]))
"""


class Python(NamedTuple):
    version: tuple[int, ...]
    prefix: Path

    @property
    def name(self):
        return "python{}.{}".format(*self.version)

    @property
    def executable(self):
        return self.prefix / "bin" / self.name


def _run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{' '.join(done.args)}\n{done.stdout[-20_000:]}\n{done.stderr[-5000:]}"
    return done.stdout


def _uv(*arguments, **options):
    """Without the project's settings, which are for the editable build."""
    if not (program := os.environ.get("UV") or shutil.which("uv")):
        pytest.fail("uv is not on PATH; run these tests with `make test-packages`")
    return _run(program, "--no-config", *arguments, **options)


class Environment:
    def __init__(self, folder, python):
        self.folder, self.python = folder, folder / "bin/python"
        _uv("venv", "--python", python.executable, folder)
        self.variables = {
            **{
                name: value
                for name, value in os.environ.items()
                if name not in ("PYTHONPATH", "ROOFBENCH_CORPUS")
            },
            "VIRTUAL_ENV": str(folder),
            "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
        }

    def pip(self, *arguments):
        return _uv("pip", *arguments, "--python", self.python, cwd=ROOT, env=self.variables)

    def run(self, program, *arguments, cwd=None):
        return _run(self.folder / "bin" / program, *arguments, cwd=cwd or self.folder, env=self.variables)


@pytest.fixture(scope="session")
def run():
    return _run


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def project():
    return tomllib.loads((ROOT / "pyproject.toml").read_text())


@pytest.fixture(scope="session")
def repository():
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git clone")
    return ROOT


@pytest.fixture(scope="session")
def pythons(project):
    """The oldest and the newest that roofbench supports, of those that uv and pyenv know."""
    listed = json.loads(_uv("python", "list", "--only-installed", "--output-format", "json"))
    candidates = [sys.executable, *(entry["path"] for entry in listed)]
    if shutil.which("pyenv"):
        candidates += Path(_run("pyenv", "root").strip()).glob("versions/*/bin/python3")
    found = set()
    for candidate in candidates:
        answer = subprocess.run([candidate, "-c", _DESCRIBE], capture_output=True, check=False).stdout
        usable, version, prefix = json.loads(answer or "[false, [], null]")
        if usable and ".".join(map(str, version)) in SpecifierSet(project["project"]["requires-python"]):
            python = Python(tuple(version), Path(prefix))
            if (python.prefix / "include" / python.name / "Python.h").exists():
                found.add(python)
    print(f"oldest: {min(found)}\nnewest: {max(found)}")
    return {"oldest": min(found), "newest": max(found)}


@pytest.fixture(scope="session")
def scratch():
    """Every user can enter it, unlike pytest's folders."""
    with tempfile.TemporaryDirectory(prefix="roofbench-packages-") as folder:
        Path(folder).chmod(0o755)
        earlier = os.umask(0o022)
        yield Path(folder)
        os.umask(earlier)


@pytest.fixture(scope="session")
def ordinary_user():
    """Options for subprocess."""
    return {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}


@pytest.fixture(scope="session")
def reachable(scratch, ordinary_user):
    """A Python that the ordinary user can run: a copy, if it lies in a private home."""

    def reach(python):
        if (
            subprocess.run(["/bin/test", "-x", python.executable], check=False, **ordinary_user).returncode
            == 0
        ):
            return python
        copy = Python(python.version, scratch / "-".join(map(str, ("python", *python.version))))
        if not copy.prefix.exists():
            unused = shutil.ignore_patterns("site-packages", "test", "*.opt-?.pyc", "*.a")
            for part in "lib", "include":
                shutil.copytree(python.prefix / part, copy.prefix / part, symlinks=True, ignore=unused)
            copy.executable.parent.mkdir()
            shutil.copy(python.executable, copy.executable)
            _run("patchelf", "--set-rpath", copy.prefix / "lib", copy.executable)
        return copy

    return reach


@pytest.fixture
def environment(scratch):
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        Path(folder).chmod(0o755)
        yield lambda python: Environment(Path(folder, "environment"), python)


@pytest.fixture(scope="session")
def sdist(scratch):
    _uv("build", "--sdist", "--out-dir", scratch / "sdist", ROOT)
    (path,) = scratch.glob("sdist/*.tar.gz")
    return path


@pytest.fixture(scope="session")
def unpacked(sdist, scratch):
    with tarfile.open(sdist) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
        archive.extractall(scratch / "unpacked")
    (folder,) = (scratch / "unpacked").iterdir()
    return folder


@pytest.fixture(scope="session")
def wheel(sdist, scratch, pythons):
    """From the sdist, on the oldest Python, and then through auditwheel."""
    _uv("build", "--wheel", "--python", pythons["oldest"].executable, "--out-dir", scratch / "built", sdist)
    _run("auditwheel", "repair", "--wheel-dir", scratch / "wheel", *scratch.glob("built/*.whl"))
    (path,) = scratch.glob("wheel/*.whl")
    return path
