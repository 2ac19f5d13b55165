"""The constants of `NameClassifier`, beside the engine's. `python -m benchmarks.names` varies them.

"Chosen" means on the development sets of docs/names.md. When it predicts, a saved model still
reads the first group, TEMPERATURE and SMOOTHING.
"""

# Predicting.
LOGIT_SCALE = 100.0  # CLIP's, for embeddings that do not bring their own
EXAMPLE_SCALE = 40.0  # the same for cosines with example images, which differ more; chosen
EXAMPLE_INERTIA = 7.0  # with this many examples a class, they count half against its name; chosen
USUAL_SPREAD = 0.15  # a unit embedding's squared distance from its class's mean, before any is seen
NAMELESS_REACH = 1.5  # in such spreads: how far a class without a name extends
LEAST_SHARPNESS = 0.05  # the part of its scores that the least familiar row keeps
CLEAR_MARGIN = 5.0  # the usual lead of a known item's class over the next three, in logits

# Self-training.
TEMPERATURE = 0.1  # of the cosines, beside the names' logits at full weight; chosen
HEIGHT = 0.5  # of the sphere's last coordinate, in units of the rows' spread; chosen
SMOOTHING = 0.8  # α of label propagation, above the engine's as these features are strong; chosen
BALANCE = 0.6  # the strength with which the first pass evens out the classes; chosen
LOGIT_SPREAD = 3.0  # logits that vary more are damped, or no cluster could overrule them

# Judging the batch, by Cohen's kappa between neighbours' labels.
KAPPA_PRIOR = 0.2  # the weight of the value assumed where nearly all labels are one; chosen
TRUST = 0.9  # that value, over the names' own certainty; chosen
KAPPA_TOLERANCE = 0.05  # a difference that settles whether the batch is centred; chosen
ENOUGH_CLUSTERING = 0.2  # chosen
