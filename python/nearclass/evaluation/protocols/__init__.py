"""The two papers' protocols, tables and figures."""
