"""Translate without PyTorch: python translate.py CONTENT STYLE OUT.png

It needs onnxruntime, NumPy and Pillow, and encoder.onnx and decoder.onnx in its own folder.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


def read(path: str, framing: dict[str, Any]) -> np.ndarray:
    """The picture as the model's square: float32, 3 x H x W, in [0, 1]."""
    picture = ImageOps.exif_transpose(Image.open(path)).convert("RGBA")
    behind, size = tuple(framing["background"]), (framing["size"], framing["size"])
    picture = Image.alpha_composite(Image.new("RGBA", picture.size, behind), picture).convert("RGB")
    if (window := framing["window"]) and list(picture.size) == window["source"]:
        left, top = ((side - window["side"]) // 2 for side in picture.size)
        picture = picture.crop((left, top, left + window["side"], top + window["side"]))
    if framing["fit"] == "crop":
        picture = ImageOps.fit(picture, size, Image.Resampling.LANCZOS)
    elif framing["fit"] == "pad":
        picture = ImageOps.pad(picture, size, Image.Resampling.LANCZOS, behind)
    picture = picture.resize(size, Image.Resampling.LANCZOS)
    return np.asarray(picture, np.float32).transpose(2, 0, 1) / 255


def translate(content: str, style: str, out: str) -> None:
    encoder = onnxruntime.InferenceSession(Path(__file__).with_name("encoder.onnx"))
    decoder = onnxruntime.InferenceSession(Path(__file__).with_name("decoder.onnx"))
    framing = json.loads(encoder.get_modelmeta().custom_metadata_map["framing"])
    images = np.stack([read(content, framing), read(style, framing)])
    names = [output.name for output in encoder.get_outputs()]
    codes = zip(names, encoder.run(None, {"images": images}), strict=True)
    mixed = {name: code[:1] if name == "content" else code[1:] for name, code in codes}
    (result,) = decoder.run(None, mixed)[0]
    with Path(out).open("xb") as file:
        Image.fromarray((255 * result.transpose(1, 2, 0)).round().astype(np.uint8)).save(
            file, "PNG"
        )


if __name__ == "__main__":
    translate(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
