"""DINOv2-small's patch features (Oquab et al., 2023), under timm's names for the weights.

Importing timm takes longer than finding ten subjects, so its network is only the tests' reference.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.nn.pretrained import IMAGENET_MEAN, IMAGENET_STD

PATCH, WIDTH, DEPTH = 14, 384, 12
_HEADS, _TRAINED_SIDE = 6, 37


def _attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    if queries.is_cpu and queries.dtype == torch.bfloat16:  # The fused kernel takes twice as long.
        return (queries / queries.shape[-1] ** 0.5 @ keys.mT).softmax(-1) @ values
    return F.scaled_dot_product_attention(queries, keys, values)


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH, 1e-6), nn.LayerNorm(WIDTH, 1e-6)
        self.attn = nn.ModuleDict(
            {"qkv": nn.Linear(WIDTH, 3 * WIDTH), "proj": nn.Linear(WIDTH, WIDTH)}
        )
        self.mlp = nn.ModuleDict(
            {"fc1": nn.Linear(WIDTH, 4 * WIDTH), "fc2": nn.Linear(4 * WIDTH, WIDTH)}
        )
        self.ls1, self.ls2 = (nn.ParameterDict({"gamma": torch.ones(WIDTH)}) for _ in range(2))

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.attn["qkv"](self.norm1(tokens)).unflatten(2, (3, _HEADS, -1))
        mixed = _attention(*heads.permute(2, 0, 3, 1, 4))
        tokens = tokens + self.ls1["gamma"] * self.attn["proj"](mixed.transpose(1, 2).flatten(2))
        hidden = F.gelu(self.mlp["fc1"](self.norm2(tokens)))
        return tokens + self.ls2["gamma"] * self.mlp["fc2"](hidden)


class Dinov2(nn.Module):
    """Its first `depth` blocks, on images whose sides are multiples of `PATCH`."""

    def __init__(self, depth: int = DEPTH) -> None:
        super().__init__()
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, WIDTH, PATCH, PATCH)})
        self.cls_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + _TRAINED_SIDE**2, WIDTH))
        self.blocks = nn.Sequential(*(_Block() for _ in range(depth)))
        self.norm = nn.LayerNorm(WIDTH, 1e-6)
        self._positions: dict[tuple[int, int], Tensor] = {}

    def forward(self, images: Tensor) -> Tensor:
        """N x rows x columns x WIDTH, in float32."""
        mean, spread = (images.new_tensor(v).view(3, 1, 1) for v in (IMAGENET_MEAN, IMAGENET_STD))
        patches = self.patch_embed["proj"](((images - mean) / spread).to(self.cls_token))
        rows, columns = patches.shape[2:]
        tokens = patches.flatten(2).mT + self._position(rows, columns)
        first = (self.cls_token + self.pos_embed[:, :1]).expand(len(tokens), -1, -1)
        tokens = self.blocks(torch.cat([first, tokens], dim=1))[:, 1:]
        return self.norm(tokens).float().unflatten(1, (rows, columns))

    def _position(self, rows: int, columns: int) -> Tensor:
        if (rows, columns) not in self._positions:
            grid = self.pos_embed[:, 1:].mT.unflatten(2, (_TRAINED_SIDE, -1)).float().cpu()
            grid = F.interpolate(grid, (rows, columns), mode="bicubic", antialias=True)
            self._positions[rows, columns] = grid.flatten(2).mT.to(self.cls_token)
        return self._positions[rows, columns]
