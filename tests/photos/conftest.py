import shutil

import pytest

import nearclass as nc
from nearclass.features import DeepFeatures, ImageClassifier
from toy_images import PATTERNS, write_domain
from toy_names import write_clip
from toy_reviews import Job


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip") / "clip")


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """Three folders of photos, whose files share their names."""
    monkeypatch.setenv("NEARCLASS_CACHE", str(tmp_path / "cache"))
    return write_domain(tmp_path / "photos", per_class=3, names=("a", "b", "c"))


@pytest.fixture
def no_waiting(monkeypatch):
    """A kill loses nothing that was written, so tests of it need not wait for the disk."""
    monkeypatch.setattr("os.fsync", lambda _: None)


@pytest.fixture
def make_model(clip):
    """Return a model that calls the three patterns by the given names."""

    def make(names=PATTERNS):
        network = DeepFeatures(clip)
        texts = dict(zip(names, network.encode_names(PATTERNS).values(), strict=True))
        return ImageClassifier(network, nc.NameClassifier(texts)).fit()

    return make


@pytest.fixture(scope="session")
def chromium():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("Chromium and its chromedriver are not installed")
    options = webdriver.ChromeOptions()
    for flag in (
        "--headless=new",
        "--no-sandbox",
        "--disable-dev-shm-usage",
        "--window-size=1280,900",
    ):
        options.add_argument(flag)
    options.add_argument("--disable-background-networking")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture
def here(tmp_path, monkeypatch, no_waiting):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def job(here):
    return Job()
