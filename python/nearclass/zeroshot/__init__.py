"""Recognising classes that have attributes or a name, but no labelled images."""

from nearclass.names import NameClassifier
from nearclass.zeroshot.classifier import ZeroShotClassifier
from nearclass.zeroshot.relational.calibration import calibrate, choose_gamma
from nearclass.zeroshot.relational.classifier import RelationalZSL
from nearclass.zeroshot.relational.correspondence import (
    Correspondence,
    move_descriptors,
    solve_correspondence,
)
from nearclass.zeroshot.relational.embedding import Embedding, fit_embedding

__all__ = [
    "Correspondence",
    "Embedding",
    "NameClassifier",
    "RelationalZSL",
    "ZeroShotClassifier",
    "calibrate",
    "choose_gamma",
    "fit_embedding",
    "move_descriptors",
    "solve_correspondence",
]
