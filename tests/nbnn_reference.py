"""Search, the kernels and DA-NBNN as their definitions read: slow, in float64, without tricks."""

import numpy as np


def squared_distances(queries, reference):
    differences = np.asarray(queries, float)[:, None] - np.asarray(reference, float)
    return (differences**2).sum(axis=2)


def assert_exact(found, queries, reference, allowed=True):
    """Check a search against brute force. Distances within float32's rounding count as ties."""
    distances, rows = found
    truth = np.where(allowed, squared_distances(queries, reference), np.inf)
    expected = np.sort(truth, axis=1)[:, : rows.shape[1]]
    assert (distances.dtype, rows.dtype) == (np.float32, np.int64)
    np.testing.assert_array_equal(rows >= 0, np.isfinite(expected))
    reached = np.where(rows >= 0, np.take_along_axis(truth, rows, axis=1), np.inf)
    np.testing.assert_allclose(reached, expected, rtol=2e-6)
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(distances, expected.astype(np.float32), rtol=2e-6, atol=1e-44)
    ordered = np.sort(rows, axis=1)
    assert ((ordered[:, 1:] != ordered[:, :-1]) | (ordered[:, 1:] < 0)).all()


def residuals(bag, class_bags):
    descriptors = np.concatenate(class_bags).astype(float)
    return bag - descriptors[squared_distances(bag, descriptors).argmin(axis=1)]


def scatters(bags, training, n_classes):
    """`training` maps images to their classes. No image matches itself."""
    width = bags[0].shape[1]
    result = np.zeros((len(bags), n_classes, width, width))
    for image, bag in enumerate(bags):
        for code in range(n_classes):
            others = [bags[i] for i in sorted(training) if training[i] == code and i != image]
            r = residuals(bag, others)
            result[image, code] = r.T @ r
    return result


def class_distances(scatters, metrics):
    return np.einsum("icab,cba->ic", scatters, metrics)


def triplet_loss(scatters, codes, metrics, weights, trade_offs):
    distances = class_distances(scatters, metrics)
    value, gradient, n_active = 0.0, np.zeros(metrics.shape), 0
    for i, (own, weight, trade_off) in enumerate(zip(codes, weights, trade_offs, strict=True)):
        value += weight * (1 - trade_off) * distances[i, own]
        gradient[own] += weight * (1 - trade_off) * scatters[i, own]
        for rival in range(len(metrics)):
            slack = 1 + distances[i, own] - distances[i, rival]
            if rival != own and slack > 0 and weight * trade_off > 0:
                value += weight * trade_off * slack
                gradient[own] += weight * trade_off * scatters[i, own]
                gradient[rival] -= weight * trade_off * scatters[i, rival]
                n_active += 1
    return value, gradient, n_active


def project_psd(matrices):
    values, vectors = np.linalg.eigh((matrices + matrices.swapaxes(1, 2)) / 2)
    return vectors * values.clip(min=0)[:, None] @ vectors.swapaxes(1, 2)


def identities(scatters):
    return np.stack([np.eye(scatters.shape[2])] * scatters.shape[1])


def learn_metrics(scatters, codes, weights, trade_offs, n_steps):
    def loss(metrics):
        return triplet_loss(scatters, codes, metrics, weights, trade_offs)

    iterates, velocity = [identities(scatters)], 0
    for step in range(1, n_steps + 1):
        gradient = loss(iterates[-1])[1]
        direction = gradient / np.linalg.norm(gradient) * np.sqrt(len(gradient))
        velocity = 0.7 * velocity + 0.25 / np.sqrt(step) * direction
        iterates.append(project_psd(iterates[-1] - velocity))
    best = min(iterates, key=lambda metrics: loss(metrics)[0])
    distances = class_distances(scatters, best)
    gaps = distances - distances[np.arange(len(codes)), codes, None]
    return min((best / gap for gap in gaps[gaps > 0]), key=lambda metrics: loss(metrics)[0])


def margin(distances, code):
    return np.delete(distances, code).min() - distances[code]


def danbnn_rounds(source, codes, target, n_rounds, n_steps, known=None, lambdas=(0.5, 0.5)):
    """Yield each round, with every search done afresh. `known` maps target images to classes."""
    everything = np.concatenate(source).astype(float)
    scale = np.sqrt(0.5 / everything.var(axis=0).sum())
    bags, n, n_classes = [bag * scale for bag in [*source, *target]], len(source), max(codes) + 1
    known = {n + image: code for image, code in (known or {}).items()}
    training = sources = dict(enumerate(codes)) | known
    all_scatters = scatters(bags, training, n_classes)
    distances = class_distances(all_scatters, identities(all_scatters))

    for k in range(1, n_rounds + 1):
        added, removed = {}, []
        for code in range(n_classes):
            candidates = [i for i in range(n, len(bags)) if i not in training | sources]
            candidates = [i for i in candidates if distances[i].argmin() == code]
            margins = {i: margin(distances[i], code) for i in [*candidates, *training]}
            inside = sorted(
                (i for i in candidates if margins[i] <= 1.001), key=lambda i: -margins[i]
            )
            outside = sorted((i for i in candidates if margins[i] > 1.001), key=margins.get)
            joining = (inside + outside)[:2]
            added |= dict.fromkeys(joining, code)
            members = [i for i in training if training[i] == code]
            beyond = [i for i in members if i in sources and margins[i] > 1.001]
            quota = min(2, len(members + joining) - 1)
            removed += sorted(beyond, key=lambda i: -margins[i])[:quota]
        training = {i: code for i, code in (training | added).items() if i not in removed}

        gamma, labels = min(0.1 * k, 1), list(training.values())
        images = sorted(i for i in training if labels.count(training[i]) > 1)
        problem = (
            [training[i] for i in images],
            [1 - gamma if i in sources else gamma for i in images],
            [lambdas[i not in sources] for i in images],
        )
        all_scatters = scatters(bags, training, n_classes)
        metrics = learn_metrics(all_scatters[images], *problem, n_steps)
        distances = class_distances(all_scatters, metrics)
        yield {
            "added": [i - n for i in sorted(added)],
            "added_labels": [added[i] for i in sorted(added)],
            "removed": sorted(removed),
            "objective": triplet_loss(all_scatters[images], problem[0], metrics, *problem[1:])[0],
            "metrics": metrics * scale**2,
            "distances": distances[n:],
        }


def shifted_bags(seed, n_classes=3, n_source=18, n_target=24, width=5, size=12, shift=0.8):
    """Two domains of bags, whose classes are mixtures of a few parts."""
    rng = np.random.default_rng(seed)
    parts = rng.normal(size=(n_classes, 4, width))

    def domain(count, offset):
        codes = np.arange(count) % n_classes
        picks = [rng.integers(4, size=rng.integers(size // 2, size + 1)) for _ in codes]
        means = [parts[code, pick] + offset for code, pick in zip(codes, picks, strict=True)]
        return [rng.normal(mean, 0.7).astype(np.float32) for mean in means], codes

    return *domain(n_source, 0), *domain(n_target, shift * rng.normal(size=width))
