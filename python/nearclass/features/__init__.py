"""Images to descriptors, as scikit-learn transformers."""

from nearclass.features.deep import DeepFeatures, JoinedFeatures
from nearclass.features.extractor import Extraction, Extractor
from nearclass.features.image_classifier import ImageClassifier
from nearclass.features.keypoints import SURF, RootSIFT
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
