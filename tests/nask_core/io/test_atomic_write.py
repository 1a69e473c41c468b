from pathlib import Path

import pytest

from nask_core.io.atomic_write import write_atomically


def test_write_atomically_keeps_old_file_after_failure(monkeypatch, tmp_path):
    def write_to_full_disk(path, content):
        path.write_text('half')
        raise OSError('No space left on device')

    write_atomically(tmp_path / 'out/a.json', b'old')
    monkeypatch.setattr(Path, 'write_bytes', write_to_full_disk)
    with pytest.raises(OSError, match='No space'):
        write_atomically(tmp_path / 'out/a.json', b'new')
    assert [path.read_text() for path in (tmp_path / 'out').iterdir()] == ['old']
