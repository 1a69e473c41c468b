from nask_core.runtime.progress import track_progress


def test_track_progress_shows_bar_only_on_terminal_and_preserves_stdout(monkeypatch, capsys):
    monkeypatch.setenv('TERM', 'xterm')
    for is_terminal in (False, True):
        monkeypatch.setattr('rich.console.Console.is_terminal', is_terminal)
        monkeypatch.setattr('sys.stderr.isatty', is_terminal.__bool__)
        for item in track_progress('ab', 'Detecting'):
            print(item)
        captured = capsys.readouterr()
        assert captured.out == 'a\nb\n'
        assert ('Detecting' in captured.err) == is_terminal
