"""Translate without PyTorch: python translate.py CONTENT STYLE OUT.png [SIZE]

It needs onnxruntime, NumPy and Pillow, and the .onnx files in its own folder. SIZE is the shorter
side of the result, if there is a detail.onnx.
"""

import io
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image, ImageCms, ImageOps, PngImagePlugin


def read(path: str, framing: dict[str, Any]) -> np.ndarray:
    """The picture as the model sees it: float32, 3 x H x W, in [0, 1]."""
    picture = ImageOps.exif_transpose(Image.open(path))
    profile, current = picture.info.get("icc_profile"), framing["decoder"] > 1
    if picture.mode.startswith(("I", "F")):  # Grey of more than 8 bits.
        levels = framing["range"] or (0, 1 if picture.mode == "F" else 65535)
        grey = np.interp(np.asarray(picture), levels, (0, 255))
        picture = Image.fromarray(grey.round().astype(np.uint8))
    elif current and profile and picture.mode in ("RGB", "RGBA"):
        screen = ImageCms.createProfile("sRGB")
        ImageCms.profileToProfile(picture, io.BytesIO(profile), screen, inPlace=True)
    behind, size = tuple(framing["background"]), tuple(np.broadcast_to(framing["size"], 2).tolist())
    backdrop = Image.new("RGBA", picture.size, behind)
    picture = Image.alpha_composite(backdrop, picture.convert("RGBA")).convert("RGB")
    if window := framing["window"]:
        width, height = window["source"]
        alike = abs(picture.width * height - picture.height * width) < max(width, height)
        if alike and (current or picture.size == (width, height)):
            zoom = -(-max(size) // window["side"])
            picture, side = picture.resize((zoom * width, zoom * height)), zoom * window["side"]
            left, top = (picture.width - side) // 2, (picture.height - side) // 2
            picture = picture.crop((left, top, left + side, top + side))
    if framing["fit"] == "crop":
        picture = ImageOps.fit(picture, size, Image.Resampling.LANCZOS)
    elif framing["fit"] == "pad":
        picture = ImageOps.pad(picture, size, Image.Resampling.LANCZOS, behind)
    picture = picture.resize(size, Image.Resampling.LANCZOS)
    return np.asarray(picture, np.float32).transpose(2, 0, 1) / 255


def translate(content: str, style: str, out: str, size: str = "") -> None:
    encoder = onnxruntime.InferenceSession(Path(__file__).with_name("encoder.onnx"))
    decoder = onnxruntime.InferenceSession(Path(__file__).with_name("decoder.onnx"))
    framing = json.loads(encoder.get_modelmeta().custom_metadata_map["framing"])
    images = np.stack([read(content, framing), read(style, framing)])
    names = [output.name for output in encoder.get_outputs()]
    codes = list(zip(names, encoder.run(None, {"images": images}), strict=True))
    mixed = {name: code[:1] if name == "content" else code[1:] for name, code in codes}
    (result,) = drawn = decoder.run(None, mixed)[0]
    if (detail := Path(__file__).with_name("detail.onnx")).exists():
        sides = np.broadcast_to(framing["size"], 2)
        sides = (sides * int(size or sides.min()) / sides.min()).round().astype(int)
        inputs = {"content": images[:1], "style": images[1:], "drawn": drawn}
        inputs["redrawn"] = decoder.run(None, {name: code[1:] for name, code in codes})[0]
        inputs["photos"] = read(style, framing | {"size": sides})[None]
        (moved,), (shortfall,) = onnxruntime.InferenceSession(detail).run(None, inputs)
        result = moved if shortfall <= 1 else result
    picture = Image.fromarray((255 * result.transpose(1, 2, 0)).round().astype(np.uint8))
    notice = PngImagePlugin.PngInfo()
    notice.add_text("Description", "Altered or drawn by unbraid")
    with Path(out).open("xb") as file:
        picture.save(file, "PNG", pnginfo=notice)


if __name__ == "__main__":
    translate(*sys.argv[1:]) if len(sys.argv) in (4, 5) else sys.exit(__doc__)
