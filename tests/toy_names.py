"""Embeddings with a gap between text and images, and a tiny CLIP that knows three patterns."""

import json
import string

import numpy as np
import pytest

from nearclass.core.statistics import unit_length
from toy_images import PATTERNS, toy_image

NAMES = np.array(["glass", "metal", "paper", "plastic", "textile", "wood"])
_AXES = np.linalg.qr(np.random.default_rng(0).standard_normal((48, 48)))[0]
_MEANINGS, _LOOKS, (_TEXT_SIDE, _IMAGE_SIDE) = _AXES[:6], _AXES[6:12], _AXES[12:14]
TEXTS = dict(zip(NAMES.tolist(), unit_length(_TEXT_SIDE + 0.5 * _MEANINGS), strict=True))


def toy_embeddings(counts=(40,) * 6, seed=0, lean=0.0):
    """Each class has a clear look, but only faintly its name's meaning. All lean to the first."""
    rng, codes = np.random.default_rng(seed), np.repeat(np.arange(len(counts)), counts)
    centres = _IMAGE_SIDE + 0.15 * _MEANINGS + 0.5 * _LOOKS + lean * _MEANINGS[0]
    return centres[codes] + rng.normal(0, 0.06, (len(codes), 48)), NAMES[codes]


def write_clip(folder, names=PATTERNS):
    """Save a tiny CLIP whose projections were solved so that each name means one pattern."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from nearclass.features.text import sentences_of

    folder.mkdir(parents=True)
    letters = [*string.printable[:94], *(f"{letter}</w>" for letter in string.printable[:94])]
    vocabulary = {
        token: n for n, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])
    }
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    (folder / "preprocessor_config.json").write_text(
        '{"image_processor_type": "ViTImageProcessor", "size": {"height": 96, "width": 96}}'
    )
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    sizes["num_hidden_layers"] = 1
    tokens = {"vocab_size": 190, "bos_token_id": 188, "eos_token_id": 189}
    config = transformers.CLIPConfig(
        text_config=sizes | tokens,
        vision_config=sizes | {"image_size": 96, "patch_size": 4},
        projection_dim=12,
        logit_scale_init_value=3.0,
    )
    model = transformers.CLIPModel(config).eval().requires_grad_(False)
    model.save_pretrained(folder)

    def solve(projection, pooled, per_class):
        wanted = torch.eye(12, dtype=torch.float64)[:3].repeat_interleave(per_class, 0)
        projection.weight.copy_((torch.linalg.pinv(pooled.double(), rtol=1e-4) @ wanted).T)

    pictures = [toy_image(pattern, [99, n]) for pattern in PATTERNS for n in range(30)]
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(pictures, return_tensors="pt")
    solve(model.visual_projection, model.vision_model(**pixels).pooler_output, 30)
    texts = [text for some in sentences_of(names, None).values() for text in some]
    words = transformers.AutoTokenizer.from_pretrained(folder)(
        texts, padding=True, return_tensors="pt"
    )
    solve(model.text_projection, model.text_model(**words).pooler_output, len(texts) // 3)
    model.save_pretrained(folder)
    return folder
