"""How much processor time and memory this process may use."""

import math
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from roofbench._host.processor import read_setting

PROC = Path("/proc")


def cpu_quota(proc: Path = PROC) -> float:
    """Returns the smallest quota of this process's control groups, in CPUs, or infinity if there is none."""
    quotas = [math.inf]
    for folder in _cgroup_folders("cpu", proc):
        quota, period = (read_setting(folder / "cpu.max") or "").split() or (
            read_setting(folder / "cpu.cfs_quota_us") or "",
            read_setting(folder / "cpu.cfs_period_us") or "",
        )
        if quota.isdigit() and period.isdigit():
            quotas.append(int(quota) / int(period))
    return min(quotas)


def free_memory(proc: Path = PROC) -> float:
    """Returns the bytes that can be allocated without swapping or hitting a limit, or infinity if unknown."""
    import resource  # which Windows lacks

    room = [_field(proc / "meminfo", "MemAvailable", math.inf) * 1024]
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        room.append(address_space - _field(proc / "self/status", "VmSize") * 1024)
    for folder in _cgroup_folders("memory", proc):
        used = read_setting(folder / "memory.current") or read_setting(folder / "memory.usage_in_bytes")
        # The page cache counts as used, but can be reclaimed. cgroup v1 gives a subtree's under `total_`.
        files = sum(
            max(_field(folder / "memory.stat", prefix + kind) for prefix in ("", "total_"))
            for kind in ("active_file", "inactive_file")
        )
        for name in "memory.max", "memory.high", "memory.limit_in_bytes":
            if (limit := read_setting(folder / name) or "").isdigit():
                room.append(int(limit) - max(int(used or 0) - files, 0))
    return max(min(room), 0)


def _field(path: Path, name: str, default: float = 0) -> float:
    found = re.search(rf"^{name}:?\s+(\d+)", read_setting(path) or "", re.MULTILINE)
    return int(found[1]) if found else default


def _cgroup_folders(controller: str, proc: Path) -> Iterator[Path]:
    """Yields the folders of this process's control group and its visible ancestors, in cgroup v1 and v2."""
    groups = {}
    for line in (read_setting(proc / "self/cgroup") or "").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in (read_setting(proc / "self/mountinfo") or "").splitlines():
        mount, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split(" ")
        if kind in groups and (kind == "cgroup2" or controller in options.split(",")):
            root, mount_point = map(_unescaped, mount.split(" ")[3:5])
            # A container sees only its own part of the tree, mounted as if it were the whole.
            steps = groups[kind].relative_to(root).parts if groups[kind].is_relative_to(root) else ()
            yield from (Path(mount_point, *steps[:depth]) for depth in range(len(steps) + 1))


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)
