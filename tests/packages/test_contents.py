import email
import stat
import zipfile

import pytest

import roofbench as rb

pytestmark = pytest.mark.timeout(900)

PROGRAMS = {f"roofbench/_native/roofbench-{name}" for name in ("monitor", "runner", "tracer")}
SOURCES = ["CMakeLists.txt", "LICENSE", "README.md", "csrc", "docs", "pyproject.toml", "src", "tests"]


def files_below(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_the_sdist_has_the_sources_and_nothing_else(unpacked, repository, run):
    wanted = run("git", "ls-files", "--cached", "--others", "--exclude-standard", *SOURCES, cwd=repository)
    assert files_below(unpacked) == {"PKG-INFO", *wanted.splitlines()}


def test_the_wheel_has_the_package_and_its_programs(wheel, unpacked):
    with zipfile.ZipFile(wheel) as archive:
        modes = {one.filename: one.external_attr >> 16 for one in archive.infolist() if not one.is_dir()}
    package = {name for name in modes if ".dist-info/" not in name}
    sources = {name for name in files_below(unpacked / "src") if not name.endswith((".pyx", ".pxi"))}
    assert package == sources | PROGRAMS | {"roofbench/_native/core.abi3.so"}
    data = {"py.typed", "core.pyi", "devices.toml", "page.html", "page.js"}
    assert data <= {name.rpartition("/")[2] for name in package}
    assert all(modes[name] & stat.S_IXOTH for name in PROGRAMS)


def test_the_wheel_states_its_version_and_licence(wheel):
    with zipfile.ZipFile(wheel) as archive:
        information = f"roofbench-{rb.__version__}.dist-info"
        assert (
            email.message_from_bytes(archive.read(f"{information}/METADATA"))["License-Expression"] == "MIT"
        )
        assert archive.read(f"{information}/licenses/LICENSE").startswith(b"MIT License")


def test_the_wheel_keeps_to_the_stable_abi(wheel, run):
    assert "-cp311-abi3-manylinux" in wheel.name
    run("abi3audit", "--strict", wheel)


def test_cibuildwheel_accepts_its_settings(root, run):
    def builds(platform, *options):
        return run(
            "cibuildwheel", "--print-build-identifiers", "--platform", platform, *options, root
        ).split()

    assert builds("linux", "--archs", "x86_64,aarch64") == [
        "cp311-manylinux_x86_64",
        "cp311-manylinux_aarch64",
    ]
    assert builds("macos") == ["cp311-macosx_x86_64", "cp311-macosx_arm64"]
