"""Das and Lee's method (2019): relational matching, adaptation and calibration."""
