from pathlib import Path

import pytest
from mmengine import Config

from nask_core.runtime import cores
from nask_core.runtime.executor import count_usable_cores

V1_MEMBERSHIP = '5:cpuset:/\n4:cpu,cpuacct:/docker/1f\n0::/\n'


@pytest.fixture
def set_cgroup(tmp_path, monkeypatch):
    monkeypatch.setattr('os.sched_getaffinity', lambda process_id: range(64), raising=False)
    monkeypatch.setattr(cores, 'CGROUP_ROOT', tmp_path)
    monkeypatch.setattr(cores, 'CGROUP_MEMBERSHIP_PATH', tmp_path / 'membership')

    def write_files(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)

    return write_files


@pytest.mark.parametrize(
    ('files', 'expected'),
    [
        ({}, 64),
        ({'membership': '0::/\n', 'cpu.max': 'max 100000\n'}, 64),
        ({'membership': '0::/\n', 'cpu.max': '250000 100000\n'}, 3),
        ({'membership': '0::/\n', 'cpu.max': '10000 100000\n'}, 1),
        ({'membership': '0::/\n', 'cpu.max': '9900000 100000\n'}, 64),
        ({'membership': '0::/a/b:c\n', 'a/cpu.max': '100000 50000\n', 'a/b:c/cpu.max': '400000 100000\n'}, 2),
        ({'membership': V1_MEMBERSHIP, 'cpu/cpu.cfs_quota_us': '400000\n', 'cpu/cpu.cfs_period_us': '100000\n'}, 4),
        ({'membership': V1_MEMBERSHIP, 'cpu/cpu.cfs_quota_us': '-1\n', 'cpu/cpu.cfs_period_us': '100000\n'}, 64),
    ],
)
def test_core_count_follows_cpu_quota(files, expected, set_cgroup):
    set_cgroup(files)
    assert cores.count_available_cores() == expected


def test_inference_and_training_workers_follow_cpu_quota(set_cgroup):
    set_cgroup({'membership': '0::/\n', 'cpu.max': '300000 100000\n'})
    assert count_usable_cores() == 3
    assert Config.fromfile(str(Path(__file__).parents[3] / 'configs/_base_/runtime.py')).workers.num_workers == 2
