"""`PrototypeClassifier`'s own constants. `python -m benchmarks.ablation` lowers and raises each.

"Chosen" means on the development sets of docs/adaptation.md, whose table gives each one's effect.
"""

# Scaling, before anything is learnt.
ROOT_OFFSET = 0.375  # times the median count; Anscombe's 3/8
UNEVEN_LENGTHS = 0.2  # rows are normalised past this spread of length: embeddings stay under 0.1
COLUMN_CAP = 3.0  # times the median column's deviation; chosen
SHRINKAGE = 2.0  # of the source's covariance, in mean eigenvalues; chosen
REQUIRED_GAIN = 0.5  # of held-out errors, to leave a default: the source is not the target

# Staying put.
ENOUGH_CLUSTERING = 0.45  # neighbours' skill over the classifier's; chosen on the hard sets

# Within one domain margins are wider, but known items from another have about this much.
CLEAR_MARGIN = 0.2
