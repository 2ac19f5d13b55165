"""How the core was built, and what it may use of this machine."""

import numbers
import os
from typing import Any

from nearclass import _core
from nearclass._version import __version__


def show_config() -> dict[str, Any]:
    """Print and return the version, the instruction set in use, the threads and the libraries."""
    config = {"nearclass": __version__, **_core.config()}
    for name, value in config.items():
        print(f"{name:15} {', '.join(value) if isinstance(value, list) else value}")
    return config


def core_jobs(n_jobs: Any) -> int:
    """Return `n_jobs` as the core takes it, where 0 stands for None."""
    if n_jobs is None:
        return 0
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
    return max(-(1 << 16), min(int(n_jobs), 1 << 16))


def require_memory(n_bytes: int, purpose: str, remedy: str) -> None:
    """Refuse more than the machine has: Linux would grant it, then kill the process."""
    if not hasattr(os, "sysconf"):
        return
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if n_bytes > installed:
        raise MemoryError(
            f"{purpose} would take {n_bytes / 1e9:,.1f} GB, "
            f"and this machine has {installed / 1e9:,.1f} GB: {remedy}"
        )
