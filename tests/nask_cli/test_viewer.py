"""The viewer that `coo read` writes, in Chromium and Firefox."""

import json
import os
import shutil
from pathlib import Path

import cv2
import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from fake_comics import install_fake_models, read_table, replace_text, save_table, write_page
from nask_cli.coo_command import main

PAGE = Path(__file__).parents[2] / 'samples' / 'comic' / 'page.png'
HTML_NAME = '10 <img src=x onerror="document.title=1"> #?%20 <!--<script>ド.png'


def find_programs(*names):
    paths = [shutil.which(name) for name in names]
    if not all(paths):
        pytest.skip(f'needs {" and ".join(names)} on PATH')
    return paths


def start_chromium():
    options = webdriver.ChromeOptions()
    options.binary_location, driver = find_programs('chromium', 'chromedriver')
    base_flags = 'headless', 'disable-gpu', 'disable-background-networking', 'disable-component-update', 'no-first-run'
    for flag in (*base_flags, *['no-sandbox'] * (os.geteuid() == 0)):
        options.add_argument(f'--{flag}')
    options.set_capability('goog:loggingPrefs', {'browser': 'ALL'})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def start_firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location, driver = find_programs('firefox-esr', 'geckodriver')
    options.add_argument('--headless')
    options.set_preference('network.dns.disabled', True)  # the pages are local files
    options.enable_bidi = True
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))


@pytest.fixture(scope='module', params=[start_chromium, start_firefox], ids=['chromium', 'firefox'])
def browser(request):
    with request.param() as driver:
        yield driver


@pytest.fixture
def list_errors(browser):
    """A function that returns the errors that `browser` has logged during the test."""
    if isinstance(browser, webdriver.Chrome):
        browser.get_log('browser')  # empties the log
        return lambda: browser.get_log('browser')
    errors = []
    browser.script.add_javascript_error_handler(errors.append)
    return lambda: errors


def test_viewer_navigates_pages_and_escapes_file_names(browser, list_errors):
    Path('book/<').mkdir(parents=True)
    cv2.imwrite('book/2.png', cv2.imread(str(PAGE))[:20, :20])
    shutil.copy(PAGE, Path('book/<', f'script>{HTML_NAME}'))  # its path contains a closing script tag
    assert main(['read', 'book']) == 0
    browser.set_window_size(1400, 1400)
    browser.get(Path('results/index.html').resolve().as_uri())
    assert browser.find_element(By.ID, 'none').is_displayed()

    browser.find_element(By.TAG_NAME, 'body').send_keys(Keys.ARROW_RIGHT)
    assert f'</script>{HTML_NAME}' in browser.find_element(By.CSS_SELECTOR, 'option:checked').text
    assert browser.execute_script('return picture.decode().then(() => picture.naturalWidth)') == 826
    assert (browser.title, len(browser.find_elements(By.TAG_NAME, 'img'))) == ('Sound effects', 1)
    (linked_item,) = [item for item in browser.find_elements(By.TAG_NAME, 'li') if 'ドン' in item.text]
    linked_item.click()
    assert linked_item.text.split()[:4] == ['1', 'ドン', 'don', 'boom']
    assert len(browser.find_elements(By.CSS_SELECTOR, '.chosen polygon')) == 2
    assert not browser.find_element(By.ID, 'next').is_enabled()
    assert browser.execute_script("return document.fonts.load('9px Bundled', 'ド').then(faces => faces.length)") == 1
    assert 'Bundled' in linked_item.find_element(By.CLASS_NAME, 'text').value_of_css_property('font-family')
    assert list_errors() == []


def test_viewer_fits_zooms_hides_polygons_and_flags_low_confidence(browser, list_errors):
    assert main(['read', str(PAGE)]) == 0
    record = json.loads(Path('results/preds/page.png.json').read_bytes())
    record.update(det_scores=[1] * 5, rec_scores=[0.1 if text == 'ぴょん' else 1 for text in record['rec_texts']])
    Path('results/preds/page.png.json').write_text(json.dumps(record))
    save_table([{**row, 'english': '<b>BRRR', 'checked': 'x'} if row['number'] == '1' else row for row in read_table()])
    assert main(['export', 'results', '--to', 'labelplus']) == 0
    browser.set_window_size(1200, 700)
    browser.get(Path('results/index.html').resolve().as_uri())
    image_element, stage, polygon_element = (
        browser.find_element(By.CSS_SELECTOR, selector) for selector in ('img', '#stage', 'polygon')
    )
    assert (cv2.imread(f'results/{image_element.get_dom_attribute("src")}') == cv2.imread(str(PAGE))).all()
    assert [item.text for item in browser.find_elements(By.CSS_SELECTOR, 'li.doubtful .text')] == ['ぴょん']

    assert [item.text.splitlines()[3:] for item in browser.find_elements(By.CSS_SELECTOR, 'li.checked')] == [
        ['<b>BRRR', 'Checked']
    ]

    fitted_height, width = image_element.size['height'], polygon_element.size['width']
    assert 0.9 * stage.size['height'] < fitted_height <= stage.size['height']
    browser.find_element(By.TAG_NAME, 'body').send_keys('++')
    assert (
        image_element.size['height'] / fitted_height
        == pytest.approx(polygon_element.size['width'] / width, rel=0.1)
        == 1.96
    )
    browser.find_element(By.ID, 'fit').click()
    browser.find_element(By.ID, 'outlines').click()
    assert (image_element.size['height'], polygon_element.is_displayed()) == (fitted_height, False)
    assert list_errors() == []


def test_viewer_follows_address_keyboard_and_drag(browser, monkeypatch):
    def get_scroll_position():
        return browser.execute_script('return [stage.scrollLeft, stage.scrollTop]')

    with monkeypatch.context() as patch:
        install_fake_models(patch)
        for seed in (1, 2, 3):
            write_page(f'ch/{seed}.png', seed)
        assert main(['read', 'ch']) == 0
        replace_text('results/preds/2.png.json', 'ザワ', '轟')
        assert main(['read', 'ch']) == 0
    Path('results/page_copies/3.png').unlink()
    browser.set_window_size(900, 400)
    url = Path('results/index.html').resolve().as_uri()
    browser.get(f'{url}#3')
    missing_note, page_select = browser.find_element(By.ID, 'missing'), browser.find_element(By.ID, 'pages')
    WebDriverWait(browser, 60).until(lambda _: missing_note.is_displayed())
    browser.get(f'{url}#2')
    WebDriverWait(browser, 60).until(lambda _: not missing_note.is_displayed())
    items = browser.find_elements(By.TAG_NAME, 'li')
    assert 'Not in the glossary' in items[1].text and 'Low confidence: 38%' in items[2].text
    assert browser.execute_script('previous.click(); return getComputedStyle(regions).opacity') == '0'

    page_select.send_keys('++++')
    left, top = get_scroll_position()
    page_select.send_keys(Keys.SHIFT, Keys.ARROW_RIGHT, Keys.ARROW_DOWN)
    assert (get_scroll_position(), page_select.get_property('selectedIndex')) == ([left + 80, top + 80], 0)
    ActionChains(browser).drag_and_drop_by_offset(browser.find_element(By.ID, 'stage'), 400, 0).perform()
    assert get_scroll_position()[0] == left + 80 - 400
    browser.find_elements(By.TAG_NAME, 'li')[0].send_keys(Keys.ENTER)
    word, stage = (browser.find_element(By.CSS_SELECTOR, selector).rect for selector in ('.chosen polyline', '#stage'))
    assert word['x'] + word['width'] / 2 == pytest.approx(stage['x'] + stage['width'] / 2, abs=30)
    number, polygon = (browser.find_element(By.CSS_SELECTOR, f'.chosen {tag}').rect for tag in ('text', 'polygon'))
    assert abs(number['y'] + number['height'] - polygon['y']) < 15  # in Firefox, the boxes include the strokes
