"""A small CTC recognizer that decodes along both image axes."""

from coo.recognition.ctc.crop import ReaderCrop
from coo.recognition.ctc.decoder import WordListCTCDecoder
from coo.recognition.ctc.networks import ReaderBackbone, TwoAxisEncoder

__all__ = ['ReaderBackbone', 'ReaderCrop', 'TwoAxisEncoder', 'WordListCTCDecoder']
