"""asv benchmarks, and the scripts behind the figures in docs/."""
