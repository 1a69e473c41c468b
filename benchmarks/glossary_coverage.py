"""Measures the fraction of COO's words that the glossary translates. Its entries come from the training books."""

import argparse

from coo.datasets import COOLinkDataset
from nask_core.glossary.lookup import Glossary

if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('coo', help='the folder with annotations/ and books_test.txt')
    data_root, translate_text = parser.parse_args().coo, Glossary().translate_text
    for split in ('train', 'val', 'test'):
        words = [
            page.join_texts(word)
            for page in COOLinkDataset(data_root, split).pages
            for word in page.get_word_chains(page.links)
        ]
        translated_count = sum(bool(translate_text(word)) for word in words)
        print(f'{split}: {100 * translated_count / len(words):.1f}% of {len(words)} words')
