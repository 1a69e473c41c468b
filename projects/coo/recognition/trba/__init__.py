"""TRBA (TPS, ResNet, BiLSTM, attention), the recognizer of the COO paper."""

from coo.recognition.trba.decoder import TRBAAttentionDecoder
from coo.recognition.trba.networks import BiLSTMEncoder, FANResNet
from coo.recognition.trba.recognizer import TRBA
from coo.recognition.trba.tps import TPSRectifier

__all__ = ['TRBA', 'BiLSTMEncoder', 'FANResNet', 'TPSRectifier', 'TRBAAttentionDecoder']
