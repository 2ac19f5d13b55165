"""Judging a model on the target domain: without labels, or by a random sample of them."""

from nearclass.trust.audits import Audit, audit
from nearclass.trust.certificates import Certificate, certificate, certify
from nearclass.trust.check import AdaptationCheck, AdaptationReport, AdaptationWarning, unadapted
from nearclass.trust.counts import Counts, count
from nearclass.trust.predictions import is_unknown, predict_or_unknown, top_k, worth_labelling
from nearclass.trust.strays import StrayRowsWarning

__all__ = [
    "AdaptationCheck",
    "AdaptationReport",
    "AdaptationWarning",
    "Audit",
    "Certificate",
    "Counts",
    "StrayRowsWarning",
    "audit",
    "certificate",
    "certify",
    "count",
    "is_unknown",
    "predict_or_unknown",
    "top_k",
    "unadapted",
    "worth_labelling",
]
