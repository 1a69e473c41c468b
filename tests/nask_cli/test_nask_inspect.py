import subprocess
import sys

import cv2
import numpy as np

from nask.apis.inspection import render_stage_panels
from nask_cli.nask_command import main


def test_stage_panels_highlight_text_and_not_background(inferencer, badge):
    image = cv2.imread(str(badge))
    panels, blank_panels = render_stage_panels(inferencer, image), render_stage_panels(inferencer, np.zeros_like(image))
    assert len(panels) == len(blank_panels) == 6
    network_input = cv2.resize(image, panels['Outlines'].shape[1::-1]).astype(int)
    for title, panel in panels.items():
        background = network_input * (0.35 if 'map' in title else 1 if title in ('Proposals', 'Outlines') else 0.5)
        overlay_mask = np.abs(panel - background).max(2) > 80
        assert overlay_mask[:, 200:-200].sum() > 1000 and not overlay_mask[:, :100].any(), title


def test_inspect_writes_one_image_without_overwriting(badge, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(['inspect', str(badge), '--short-side', '192']) == 0
    assert cv2.imread('badge.stages.jpg').shape[0] == 2 * (192 + 32)
    assert main(['inspect', str(badge)]) == main(['inspect', str(badge.parent), '--out', 'a.jpg']) == 2
    assert main(['inspect', 'badge.stages.jpg', '--out', 'badge.stages.jpg', '--overwrite']) == 2
    assert main(['inspect', 'missing.png']) == 2
    assert 'missing.png' in capsys.readouterr().err


def test_torch_command_exits_without_leak_report(badge, tmp_path):
    program = 'from nask_cli.nask_command import main; main()'
    command = [sys.executable, '-c', program, 'inspect', badge, '--short-side', '192', '--out', tmp_path / 'a.jpg']
    assert 'leaked' not in subprocess.run(command, capture_output=True, text=True, check=True).stderr
