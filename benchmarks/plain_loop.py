"""What one would write with transformers to embed photographs. It imports nothing of nearclass.

python benchmarks/plain_loop.py NETWORK PHOTO...
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any


def plain_loop(name: str) -> Callable[[Sequence[Any]], Any]:
    import torch
    import transformers
    from PIL import Image

    # The loop is spared the text tower, and any question to the Hub.
    loader = transformers.SiglipVisionModel if "siglip" in name else transformers.AutoModel
    processor = transformers.AutoImageProcessor.from_pretrained(name, local_files_only=True)
    tower = loader.from_pretrained(name, local_files_only=True).eval()

    @torch.inference_mode()
    def embed(paths: Sequence[Any]) -> Any:
        rows = []
        for start in range(0, len(paths), 16):
            images = [Image.open(path).convert("RGB") for path in paths[start : start + 16]]
            rows.append(tower(**processor(images=images, return_tensors="pt")).pooler_output)
        return torch.cat(rows).numpy()

    return embed


if __name__ == "__main__":
    print(plain_loop(sys.argv[1])(sys.argv[2:]).shape)
