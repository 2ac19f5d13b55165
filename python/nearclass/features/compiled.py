"""Networks that were compiled and checked for this machine, kept in the cache."""

import json
import os
import shutil
import tempfile
import zlib
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearclass._config import instruction_sets
from nearclass._version import __version__
from nearclass.core.extras import version_of
from nearclass.features.cache import cache_folder, digest, make_private
from nearclass.features.conversion import import_openvino, settings
from nearclass.features.preparation import Preparation
from nearclass.features.runtimes import OpenVino, Precision, Torch

_BLOB, _FACTS = "network.blob", "facts.txt"
_LIMITS = ("OV_CPU_MAX_ISA", "ONEDNN_MAX_CPU_ISA")  # which make a processor act as an older one


@dataclass(frozen=True, eq=False)
class Compiled:
    blob: NDArray[np.uint8]
    precision: Precision
    preparation: Preparation | None

    @classmethod
    def of(cls, runtime: OpenVino) -> "Compiled":
        blob = np.frombuffer(runtime.compiled.export_model().getbuffer(), np.uint8)
        return cls(blob, runtime.precision, runtime.preparation)

    def runtime(self, plain: Torch, is_lone: bool) -> OpenVino:
        openvino = import_openvino()
        blob = openvino.Tensor(self.blob, shared_memory=True)
        compiled = openvino.Core().import_model(
            blob, "CPU", settings(self.precision.floats, is_lone)
        )
        compiled.blob = blob  # which it borrows
        return OpenVino(compiled, self.precision, self.preparation, plain)


def folder_for(plain: Torch) -> Path:
    """Name a folder by all that the output depends on. Several machines may share a cache."""
    core = import_openvino().Core()
    identity: list[Any] = [__version__, plain.revision, plain.use, instruction_sets()]
    identity += [version_of(package, "deep") for package in ("openvino", "torch", "transformers")]
    identity += [
        core.get_property("CPU", p) for p in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
    ]
    identity += map(os.environ.get, _LIMITS)
    return cache_folder() / "networks" / digest(json.dumps(identity).encode())


def read(folder: Path) -> Compiled | None:
    """Return the kept network, or None if it is missing or damaged."""
    with suppress(OSError, ValueError):
        checksum, _, facts = (folder / _FACTS).read_bytes().partition(b"\n")
        blob = np.memmap(folder / _BLOB, mode="c")
        if int(checksum) == _checksum(blob, facts):
            precision, preparation = json.loads(facts)
            preparation = preparation and Preparation.from_plain(preparation)
            return Compiled(blob, Precision(*precision), preparation)
    return None


def keep(network: Compiled, folder: Path) -> None:
    """Put the network in `folder`, whole or not at all. Without it, the next run converts again."""
    preparation = network.preparation and astuple(network.preparation)
    facts = json.dumps([network.precision, preparation]).encode()
    with suppress(OSError):
        make_private(folder.parent)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            (draft := Path(scratch, "draft")).mkdir()
            (draft / _BLOB).write_bytes(network.blob.data)
            (draft / _FACTS).write_bytes(b"%d\n%s" % (_checksum(network.blob, facts), facts))
            shutil.rmtree(folder, ignore_errors=True)
            draft.rename(folder)


def _checksum(blob: NDArray[np.uint8], facts: bytes) -> int:
    return zlib.crc32(blob.data, zlib.crc32(facts))
