"""Reading folders, images, tables and files of arrays."""

from nearclass.io.bag_files import open_bags, write_bags
from nearclass.io.containers import read_mat
from nearclass.io.data import FeatureSet
from nearclass.io.folders import ImageFolder, list_images
from nearclass.io.images import UnusableImageError, read_image
from nearclass.io.joins import match_columns, match_labels
from nearclass.io.names import match_names
from nearclass.io.readers import read_attributes, read_features, read_labels, read_names
from nearclass.io.xlsa import ZeroShotData, read_xlsa

__all__ = [
    "FeatureSet",
    "ImageFolder",
    "UnusableImageError",
    "ZeroShotData",
    "list_images",
    "match_columns",
    "match_labels",
    "match_names",
    "open_bags",
    "read_attributes",
    "read_features",
    "read_image",
    "read_labels",
    "read_mat",
    "read_names",
    "read_xlsa",
    "write_bags",
]
