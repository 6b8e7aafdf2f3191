"""Other libraries' networks, as settings of ours. This package imports no Keras."""

from collections.abc import Mapping

from keras_cnnfam.formats.card import View
from keras_cnnfam.zoo.peers.of_keras import keras_peers
from keras_cnnfam.zoo.peers.of_torch import timm_peers, torchvision_peers
from keras_cnnfam.zoo.peers.peer import STATISTICS, Peer, Statistics
from keras_cnnfam.zoo.squeezenet_file import read_compressed_squeezenet

__all__ = ["PEERS", "STATISTICS", "Peer", "Statistics"]

_SQUEEZENET_AUTHORS = Peer(
    "authors/squeezenet",
    "squeezenet",
    "ours",
    {"pad_conv10": True},
    STATISTICS["squeezenet"],
    View(227, 227 / 256, keep_aspect=False),
    is_bgr=True,
    head="conv10_conv",
    read_file=read_compressed_squeezenet,
)

PEERS: Mapping[str, Peer] = {
    peer.name: peer
    for peer in (*torchvision_peers(), *timm_peers(), *keras_peers(), _SQUEEZENET_AUTHORS)
}
