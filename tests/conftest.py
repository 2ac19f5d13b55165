import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public benchmark data, which is not part of the repository."""
    if not os.environ.get("NEARCLASS_DATA"):
        pytest.skip("NEARCLASS_DATA does not name a folder of benchmark data")
    return Path(os.environ["NEARCLASS_DATA"])
