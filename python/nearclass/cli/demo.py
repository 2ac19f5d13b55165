"""`nearclass demo`: the job from names to counts, on embeddings that are made up on the spot."""

from typing import Any

from nearclass.cli.common import command

_SIZES = {"crazing": 500, "inclusion": 400, "patches": 300, "pitting": 150, "scratches": 150}
_WIDTH, _ROUNDS, _ASKED, _AUDITED = 64, 4, 10, 200


@command("")
def demo() -> None:
    """Show the whole job on synthetic data, from class names to counts, with no download."""
    import numpy as np

    import nearclass as nc

    names, X, truth = _steel_defects()
    print(f"The job is to sort {len(X):,} photographs of steel into {len(names)} kinds of defect.")
    print("The data is synthetic: embeddings, as of a network that barely knows their names.")
    print("Their true classes stand in for you, and score each step.\n")

    model = nc.NameClassifier(names).fit()
    print(f"{'1. Fit, from the names alone':45}{model.score(X, truth):6.1%} right")
    print(f"{'2. Adapt to the unlabelled photographs':45}{model.adapt(X).score(X, truth):6.1%}")
    print("3. Label those that the model asks about")
    untaught = np.arange(len(X))
    for _ in range(_ROUNDS):
        rows = nc.trust.worth_labelling(model, X, _ASKED)
        model.partial_fit(X[rows], truth[rows])
        untaught = np.setdiff1d(untaught, rows)
        score = model.score(X[untaught], truth[untaught])
        print(f"{f'   With {len(X) - len(untaught)} labels':45}{score:6.1%} of the others")

    print(f"4. Audit: label {_AUDITED} more, drawn at random and kept from the model")
    sample = np.random.default_rng(0).choice(untaught, _AUDITED, replace=False)
    y = np.where(np.isin(np.arange(len(X)), sample), truth, np.array(None))
    accepted = nc.trust.certify(model, X, y, accuracy=0.95)
    print(f"   It certifies {accepted.sum():,} photographs as 95% right, with 95% confidence.")
    print(f"   In truth {model.score(X[accepted], truth[accepted]):.1%} of those are right.\n")
    print(nc.trust.count(model, X, y))
    print(f"In truth there are {', '.join(f'{size} {name}' for name, size in _SIZES.items())}.")
    print("\nNext, on your own: nearclass fit --names A,B,C --adapt photos/ -o model.npz")


def _steel_defects() -> tuple[dict[str, Any], Any, Any]:
    """Return the names' embeddings, the photographs', and their classes.

    A class has two looks, and its name says little of what they share. All are seen in one light,
    which favours some names.
    """
    import numpy as np

    rng, n_classes = np.random.default_rng(0), len(_SIZES)
    codes = np.repeat(np.arange(n_classes), list(_SIZES.values()))
    meanings, misreadings = rng.normal(size=(2, n_classes, _WIDTH))
    looks = meanings[:, None] + rng.normal(0, 0.5, (n_classes, 2, _WIDTH))
    light, noise = rng.normal(0, 2, _WIDTH), rng.normal(0, 2.2, (len(codes), _WIDTH))
    X = looks[codes, rng.integers(2, size=len(codes))] + light + noise
    names = dict(zip(_SIZES, 0.35 * meanings + misreadings, strict=True))
    return names, X, np.array(list(_SIZES))[codes]
