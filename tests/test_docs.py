"""Run the code blocks that the docs mark with `<!-- tested -->`, in order for each page, and check the links."""

import re
import shlex
from pathlib import Path

import cv2
import pytest

from nask_cli import coo_command, nask_command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / 'README.md', *sorted((ROOT / 'docs').rglob('*.md'))]
READ_PHOTOS_PAGE = ROOT / 'docs' / 'read-photos.md'
CHAPTER_PAGE = ROOT / 'docs' / 'chapter.md'
TESTED_BLOCK = re.compile(r'<!-- tested -->\n```(\w+)\n(.*?)```', re.DOTALL)
COMMANDS = {'nask': nask_command, 'coo': coo_command}


def parse_commands(block):
    return [words for line in block.replace('\\\n', '').splitlines() if (words := shlex.split(line, comments=True))]


@pytest.fixture
def run_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path('samples').symlink_to(ROOT / 'samples')

    def run_page(page):
        """Run the marked blocks of `page`, and return the names that its Python blocks define."""
        names = {}
        for language, block in TESTED_BLOCK.findall(page.read_text()):
            if language == 'python':
                exec(block, namespace := {'__name__': '__main__'})
                names |= namespace
            else:
                for program, *arguments in parse_commands(block):
                    assert COMMANDS[program].main(arguments) == 0, arguments
        return names

    return run_page


@pytest.mark.parametrize(
    'page',
    [page for page in PAGES if TESTED_BLOCK.search(page.read_text()) and page not in (READ_PHOTOS_PAGE, CHAPTER_PAGE)],
    ids=lambda page: page.name,
)
@pytest.mark.one_stack
def test_examples_run(page, run_examples):
    run_examples(page)


@pytest.mark.one_stack
def test_chapter_tutorial_runs_end_to_end(run_examples):
    """The last step needs a second page and a second chapter, and runs with a short time limit."""
    pytest.importorskip('onnx', reason='needs the onnx extra')
    run_examples(CHAPTER_PAGE)
    assert 'boom' in Path('lettering/translations.txt').read_text()
    for path in ('results/preds/page.png.json', 'results/page_copies/page.png'):
        Path(path.replace('page.png', 'again.png')).write_bytes(Path(path).read_bytes())
    Path('next_chapter').symlink_to('samples/comic')
    finetune, read = parse_commands(re.findall(r'```sh\n(.*?)```', CHAPTER_PAGE.read_text(), re.DOTALL)[-1])
    assert coo_command.main([*finetune[1:], '--minutes', '0.03']) == coo_command.main(read[1:]) == 0
    assert 'ザワザワ' in Path('next_results/effects.csv').read_text()
    assert coo_command.main(finetune[1:]) == 2


@pytest.mark.one_stack
def test_video_and_web_service_examples_recognize_text(run_examples, badge, capsys):
    pytest.importorskip('rapidocr', reason='needs the read extra')
    pytest.importorskip('flask', reason='needs the dev extra')
    frame = cv2.imread(str(badge))
    video = cv2.VideoWriter('clip.avi', cv2.VideoWriter.fourcc(*'MJPG'), 2, frame.shape[1::-1])
    for _ in range(2):
        video.write(frame)
    video.release()

    client = run_examples(READ_PHOTOS_PAGE)['app'].test_client()
    assert "0.50 s: ['HARBOUR', 'COFFEE'" in capsys.readouterr().out
    assert client.post('/read', data=badge.read_bytes()).json['lines'][0]['text'] == 'HARBOUR COFFEE'
    assert client.post('/read', data=str(badge)).status_code == 400


@pytest.mark.parametrize('page', PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_resolve(page):
    text = page.read_text()
    for block in re.findall(r'```sh\n(.*?)```', text, re.DOTALL):
        for program, *arguments in parse_commands(block):
            if program in COMMANDS:
                COMMANDS[program].build_parser().parse_args(arguments)
    for file, anchor in re.findall(r'\]\((?!http)([^)#]*)#?([^)]*)\)', text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r'^#+ (.*)', target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r'[^\w -]', '', heading.lower()).replace(' ', '-') for heading in headings]
