"""Recognizers of sound effects: attention (`coo-reader`), CTC and TRBA."""

from coo.recognition import attention, ctc, trba, vertical_text
from coo.recognition.dictionary import COODictionary
from coo.recognition.labels_hook import RecognitionLabelsHook
from coo.recognition.visualizer import KanaVisualizer

__all__ = ['COODictionary', 'KanaVisualizer', 'RecognitionLabelsHook', 'attention', 'ctc', 'trba', 'vertical_text']
