"""Classes placed by the text embeddings of their names."""
