"""The asv benchmarks, and the scripts behind the figures in the docs.

Importing this gives the peers the best kernels of the instruction set that nearclass uses. The
OpenBLAS in faiss would pick a slow one on a processor that it does not know.
"""

import os

from nearclass import _core

_AVX512 = {"OPENBLAS_CORETYPE": "SkylakeX"}
_AVX2 = {"OPENBLAS_CORETYPE": "Haswell", "FAISS_SIMD_LEVEL": "AVX2"}
_PEER_SETTINGS = {"avx512vnni": _AVX512, "avx512": _AVX512, "avx2": _AVX2}

for variable, value in _PEER_SETTINGS.get(_core.config()["simd"], {}).items():
    os.environ.setdefault(variable, value)
