"""Reading folders, images, tables and MATLAB files."""

from nearclass.io.folders import ImageFolder, list_images
from nearclass.io.images import UnusableImageError, read_image
from nearclass.io.matlab import read_mat

__all__ = ["ImageFolder", "UnusableImageError", "list_images", "read_image", "read_mat"]
