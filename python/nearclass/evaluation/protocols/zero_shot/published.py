"""What Das and Lee report: their settings, and Tables I and II on ResNet-101 features."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    """The paper's settings for one data set; `weight_decay` is λ_r in the units of DEM's code."""

    weight_decay: float
    rho: float
    group_weight: float
    gamma: float
    adapted_gamma: float
    n_hidden: int


PRESETS = {
    "awa2": Preset(1e-3, 0.1, 0.1, 1.1, 0.98, 1600),
    "apy": Preset(1e-4, 0.1, 0.1, 1.1, 1.1, 1600),
    "cub": Preset(1e-2, 0.0, 0.1, 1.1, 0.97, 1200),
    "sun": Preset(1e-5, 0.1, 0.1, 1.1, 0.999, 1600),
}

# Each row holds tr, u, s and H for AwA2, then aPY, CUB and SUN.
_TABLE_1 = """
DAP     46.1  0.0 84.7  0.0   33.8  4.8 78.3  9.0   40.0  1.7 67.9  3.3   39.9  4.2 25.1  7.2
IAP     35.9  0.9 87.6  1.8   36.6  5.7 65.6 10.4   24.0  0.2 72.8  0.4   19.4  1.0 37.8  1.8
ConSE   44.5  0.5 90.6  1.0   26.9  0.0 91.2  0.0   34.3  1.6 72.2  3.1   38.8  6.8 39.9 11.6
CMT     37.9  0.5 90.0  1.0   28.0  1.4 85.2  2.8   34.6  7.2 49.8 12.6   39.9  8.1 21.8 11.8
SSE     61.0  8.1 82.5 14.8   34.0  0.2 78.9  0.4   43.9  8.5 46.9 14.4   51.5  2.1 36.4  4.0
LATEM   55.8 11.5 77.3 20.0   35.2  0.1 73.0  0.2   49.3 15.2 57.3 24.0   55.3 14.7 28.8 19.5
ALE     62.5 14.0 81.8 23.9   39.7  4.6 73.7  8.7   54.9 23.7 62.8 34.4   58.1 21.8 33.1 26.3
DeViSE  59.7 17.1 74.7 27.8   39.8  4.9 76.9  9.2   52.0 23.8 53.0 32.8   56.5 16.9 27.4 20.9
SJE     61.9  8.0 73.9 14.4   32.9  3.7 55.7  6.9   53.9 23.5 59.2 33.6   53.7 14.7 30.5 19.8
ESZSL   58.6  5.9 77.8 11.0   38.3  2.4 70.1  4.6   53.9 12.6 63.8 21.0   54.5 11.0 27.9 15.8
SYNC    46.6 10.0 90.5 18.0   23.9  7.4 66.3 13.3   55.6 11.5 70.9 19.8   56.3  7.9 43.3 13.4
SAE     54.1  1.1 82.2  2.2    8.3  0.4 80.9  0.9   33.3  7.8 54.0 13.6   40.3  8.8 18.0 11.8
GFZSL   63.8  2.5 80.1  4.8   38.4  0.0 83.3  0.0   49.3  0.0 45.7  0.0   60.6  0.0 39.6  0.0
SR      63.8 20.7 73.8 32.3   38.4 13.5 51.4 21.4   56.0 24.6 54.3 33.9   61.4 20.8 37.2 26.7
DEM     67.1 30.5 86.4 45.1   35.0 11.1 75.1 19.4   51.7 19.6 57.9 29.2   40.3 20.5 34.3 25.6
R       63.4 36.5 80.6 50.3   29.9 15.3 71.4 25.2   46.6 20.2 48.6 28.6   59.9 21.7 38.1 27.6
RA      64.4 61.8 69.9 65.6   35.4 30.4 72.9 42.9   52.6 47.6 41.0 44.1   67.5 54.4 36.6 43.7
RC      63.4 57.9 72.0 64.2   29.9 26.4 53.3 35.3   46.6 27.2 43.9 33.6   59.9 42.4 32.6 36.8
RAC     64.4 60.6 72.3 65.9   35.4 34.1 63.5 44.4   52.6 44.0 45.1 44.6   67.5 54.1 36.6 43.7
"""
SKEWNESS = {("awa2", "DEM"): 3.39, ("awa2", "R"): 2.41, ("apy", "DEM"): 1.85, ("apy", "R"): 1.33}
MEASURES = ("tr", "u", "s", "H")

# Seen and unseen classes, and attributes. AwA1 has AwA2's shape, and differs in its images.
_SHAPES = {(40, 10, 85): "awa2", (20, 12, 64): "apy", (150, 50, 312): "cub", (645, 72, 102): "sun"}
_AWA2_IMAGES = 37_322


def recognise(n_seen: int, n_unseen: int, n_attributes: int, n_images: int) -> str | None:
    """Return which of the paper's data sets has this shape, if any."""
    name = _SHAPES.get((n_seen, n_unseen, n_attributes))
    return None if name == "awa2" and n_images != _AWA2_IMAGES else name


def published(data_set: str | None, method: str) -> dict[str, float]:
    """Return the method's entry in Table I, which is empty if it has none."""
    for name, *figures in map(str.split, _TABLE_1.strip().splitlines()):
        if name == method and data_set is not None:
            start = len(MEASURES) * list(PRESETS).index(data_set)
            return dict(zip(MEASURES, map(float, figures[start:]), strict=False))
    return {}
