"""The experiments of the zero-shot paper (Das and Lee, 2019)."""
