"""The experiments of the DA-NBNN paper (Tommasi and Caputo, 2013)."""
