"""Small photographs of three patterns, a network small enough to build, and a v7.3 writer."""

import numpy as np
import pytest

PATTERNS = ("dots", "rings", "squares")


def toy_image(pattern, seed, contrast=1.0):
    """Return 8-bit RGB pixels: a dozen shapes of one kind, scattered at random."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((96, 96))
    ink = np.zeros((96, 96), bool)
    for cy, cx in rng.uniform(-4, 4, (9, 2)) + np.indices((3, 3)).reshape(2, -1).T * 24 + 24:
        distance, box = np.hypot(y - cy, x - cx), np.maximum(abs(y - cy), abs(x - cx))
        shapes = {"dots": distance < 3, "rings": abs(distance - 7) < 1.5, "squares": box < 7}
        ink |= shapes[pattern]
    grey = 200 - 180 * contrast * ink + rng.normal(0, 2, ink.shape)
    return np.repeat(grey.clip(0, 255).astype(np.uint8)[:, :, None], 3, axis=2)


def write_domain(folder, per_class, seed=0, contrast=1.0, names=PATTERNS):
    """Write folder/class/n.png, and return the folder."""
    pillow = pytest.importorskip("PIL.Image")
    for code, (pattern, name) in enumerate(zip(PATTERNS, names, strict=False)):
        (folder / name).mkdir(parents=True)
        for n in range(per_class):
            pixels = toy_image(pattern, [seed, code, n], contrast)
            pillow.fromarray(pixels).save(folder / name / f"{n}.png")
    return folder


def write_network(folder, kind="vit", seed=0):
    """Save a tiny network with random weights, as `save_pretrained` lays one out."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(seed)
    if kind == "vit":  # a classifier, whose checkpoint has no pooler
        sizes = {"hidden_size": 16, "intermediate_size": 16, "image_size": 32, "patch_size": 8}
        config = transformers.ViTConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
        transformers.ViTForImageClassification(config).save_pretrained(folder)
    else:
        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])
        transformers.ResNetModel(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(
        '{"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}'
    )
    return folder


def forget_networks():
    """Leave only what a new process would find on the disk."""
    from nearclass.features import fastest, network

    for remembering in (fastest._loaded, fastest._choose, network.load_network):
        remembering.cache_clear()


def write_mat73(path, variables):
    """Write numbers and cells of text the way that MATLAB's `save -v7.3` does."""
    import h5py

    def put(group, name, value):
        if isinstance(value, str):
            codes = np.frombuffer(value.encode("utf-16-le"), "<u2")
            node, kind = group.create_dataset(name, data=codes[:, None]), "char"
        elif isinstance(value, list):
            texts = group.require_group("#refs#")
            links = [put(texts, f"{name}{n}", text).ref for n, text in enumerate(value)]
            node, kind = group.create_dataset(name, data=[links], dtype=h5py.ref_dtype), "cell"
        else:
            node, kind = group.create_dataset(name, data=np.atleast_2d(value).T), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as root:
        for name, value in variables.items():
            put(root, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
