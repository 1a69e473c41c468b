"""Count the CPU cores that this process may use, given its affinity mask and its cgroup's CPU quota."""

import math
import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

CGROUP_ROOT = Path('/sys/fs/cgroup')
CGROUP_MEMBERSHIP_PATH = Path('/proc/self/cgroup')


def count_available_cores() -> int:
    """Return the number of cores in the affinity mask, or the CPU quota in cores, rounded up, if that is lower."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count() or 1
    return min([core_count, *_read_cpu_quotas()])


def _read_cpu_quotas() -> list[int]:
    """Return the quota, in cores, of this process's cgroup and of each ancestor that has one."""
    try:
        memberships = [line.split(':', 2) for line in os.fsdecode(CGROUP_MEMBERSHIP_PATH.read_bytes()).splitlines()]
    except OSError:  # not Linux
        return []
    quotas = []
    for _, controllers, cgroup in memberships:
        if controllers and 'cpu' not in controllers.split(','):
            continue
        # cgroup v1 mounts a hierarchy per controller. The entry of v2 names no controller.
        root = CGROUP_ROOT / 'cpu' if controllers else CGROUP_ROOT
        file_names = ('cpu.cfs_quota_us', 'cpu.cfs_period_us') if controllers else ('cpu.max',)
        relative_path = PurePosixPath(cgroup.lstrip('/'))
        for directory in (relative_path, *relative_path.parents):
            # A container mounts its own cgroup as the root, so the others are missing. No quota is `max` or -1.
            with suppress(OSError, ValueError):
                quota, period = map(int, ' '.join((root / directory / name).read_text() for name in file_names).split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas
