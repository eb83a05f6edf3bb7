"""The test suite, from the sdist, against other builds than the editable one."""

import json

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

pytestmark = pytest.mark.timeout(1800)

PYTEST = ["pytest", "-q", "-rfE", "--tb=short", "-p", "no:cacheprovider", "--ignore", "tests/docs"]
# These test our own rules, our C code and the system, which no version of a Python library changes.
NATIVE_TESTS = [
    "tests/ceilings/*",
    "tests/chakra/test_simulator.py",
    "tests/chakra/test_check*",
    "tests/timing/test_[!t]*",
    *(f"tests/programs/test_{name}.py" for name in ("counting", "manners", "random_functions", "sampling")),
]
# These are long, and do the same with and without timing.
PORTABLE_TESTS = ["base", "chakra", "classify", "retime", "cluster/test_executors.py", "plots/test_plot.py"]


def test_the_lowest_versions(sdist, unpacked, project, pythons, environment):
    fresh = environment(pythons["oldest"])
    floors = fresh.folder / "floors.txt"
    wanted = ["pyproject.toml", "--extra", "dask", "--group", "build", "--resolution", "lowest-direct"]
    # The AArch64 decoder is tested on every processor, so its floor is too.
    (capstone,) = (line for line in project["project"]["dependencies"] if line.startswith("capstone"))
    decoder = fresh.folder / "decoder.in"
    decoder.write_text(capstone.partition(";")[0])
    floors.write_text(fresh.pip("compile", decoder, *wanted))
    fresh.pip("install", "--requirements", floors, "--group", "test")
    fresh.pip("install", "--no-build-isolation", "--no-deps", "--no-cache", sdist)

    # A floor that another package lifts would go untested.
    listed = json.loads(fresh.pip("list", "--format", "json"))
    installed = {canonicalize_name(one["name"]): Version(one["version"]) for one in listed}
    claims = [
        decoder.read_text(),
        *project["build-system"]["requires"],
        *project["project"]["dependencies"],
        *project["project"]["optional-dependencies"]["dask"],
    ]
    for claim in map(Requirement, claims):
        if claim.marker is None or claim.marker.evaluate():
            (floor,) = (one.version for one in claim.specifier if one.operator == ">=")
            assert installed[canonicalize_name(claim.name)] == Version(floor), claim

    # Old releases call what the newest of their own dependencies deprecate.
    ignored = (f"--ignore-glob={pattern}" for pattern in NATIVE_TESTS)
    print(
        fresh.run(
            *PYTEST, *ignored, "-k", "not killed_three", "-W", "ignore::DeprecationWarning", cwd=unpacked
        )
    )


def test_a_build_without_timing(sdist, unpacked, pythons, environment):
    fresh = environment(pythons["newest"])
    switch = "roofbench:cmake.define.ROOFBENCH_TIMING=OFF"
    fresh.pip("install", "--config-settings-package", switch, sdist, "--group", "test")
    fresh.pip("uninstall", "iced-x86")  # as on any system but Linux
    assert (
        fresh.run("python", "-c", "from roofbench._native import core; print(core.HAS_TIMING)") == "False\n"
    )
    assert not list(fresh.folder.rglob("roofbench-monitor"))
    assert "The samples are made up" in fresh.run("roofbench", "demo")
    print(fresh.run(*PYTEST, *(f"--ignore=tests/{name}" for name in PORTABLE_TESTS), cwd=unpacked))
