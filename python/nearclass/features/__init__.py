"""Images to descriptors, as scikit-learn transformers."""

from nearclass.features.deep import DeepFeatures
from nearclass.features.extractor import Extraction, Extractor
from nearclass.features.sift import RootSIFT
from nearclass.features.surf import SURF

__all__ = ["SURF", "DeepFeatures", "Extraction", "Extractor", "RootSIFT"]
