"""The model card, as the Hugging Face Hub reads it: YAML metadata, then Markdown."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from unbraid.sizes import sides

if TYPE_CHECKING:
    from unbraid.model.folder import ModelConfig

_OWN_FOLDER = "path/to/this/folder"


def card(config: "ModelConfig", verdict: Sequence[str], scores: Mapping[str, Any]) -> str:
    width, height = sides(config.framing.size)
    finds = "Yes, by DINOv2-small (Apache-2.0), which it holds" if config.find else "No"
    judgement = "\n\n".join(line.strip() for line in verdict)
    return f"""\
{_metadata(config)}# An unbraid model

It was trained to separate the content of an image (pose, layout) from the rest.

{judgement}

| | |
| --- | --- |
| Method | {config.method}, preset {config.preset} |
| Images | {width} x {height} pixels, fitted by {config.framing.fit} |
| Finds its subject in a photo | {finds} |
| Classes | {len(config.classes)}, named in `config.json` |
| Training | {config.steps} of {config.planned_steps} steps, seed {config.seed} |
| Data fingerprint | {config.data_fingerprint} |

```python
import unbraid

model = unbraid.load("{_OWN_FOLDER}")
images = model.translate(content="a.jpg", style="b.jpg")
```

It is meant for images like those it was trained on. It holds none of them, but it may draw close
likenesses of some, so their licence and the consent of any people in them apply to it too.
{_table(scores) if scores else ""}"""


def for_the_hub(text: bytes, config: "ModelConfig", address: str) -> bytes:
    """A card keeps what its owner wrote in it. One from before release 0.4 has no metadata."""
    metadata = b"" if text.lstrip().startswith(b"---") else _metadata(config).encode()
    return metadata + text.replace(_OWN_FOLDER.encode(), address.encode())


def _metadata(config: "ModelConfig") -> str:
    """It names no licence, since that depends on the training images."""
    return f"""\
---
library_name: unbraid
pipeline_tag: image-to-image
tags:
- unbraid
- disentanglement
- {config.method}
---

"""


def _table(scores: Mapping[str, Any]) -> str:
    rows = ""
    for name, score in scores.items():
        interval = "" if score["low"] is None else f"{score['low']:.3f} to {score['high']:.3f}"
        rows += f"| `{name}` | {score['value']:.3f} | {interval} |\n"
    return f"""
## Scores

The verdict rests on these. `docs/verdict.md` in unbraid says what each means.

| Score | Value | 95% interval |
| --- | --- | --- |
{rows}"""
