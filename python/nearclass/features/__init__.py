"""Images to descriptors, as scikit-learn transformers."""

from nearclass.features.deep import DeepFeatures
from nearclass.features.extractor import Extraction, Extractor
from nearclass.features.image_classifier import ImageClassifier
from nearclass.features.joined import JoinedFeatures
from nearclass.features.sift import RootSIFT
from nearclass.features.surf import SURF
from nearclass.features.votes import vote_picture

__all__ = [
    "SURF",
    "DeepFeatures",
    "Extraction",
    "Extractor",
    "ImageClassifier",
    "JoinedFeatures",
    "RootSIFT",
    "vote_picture",
]
