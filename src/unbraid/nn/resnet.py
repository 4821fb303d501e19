"""ResNet-18 as a list of feature maps."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.nn.layers import BatchNorm, Conv, every_other
from unbraid.nn.pretrained import IMAGENET_MEAN, IMAGENET_STD


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = Conv(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = BatchNorm(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = BatchNorm(outputs)
        self.downsample: nn.Module | None = None
        if stride > 1:
            shortcut = nn.Conv2d(inputs, outputs, 1, bias=False)
            self.downsample = nn.Sequential(shortcut, BatchNorm(outputs))

    def forward(self, features: Tensor) -> Tensor:
        change = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(features)), inplace=True)))
        if self.downsample is not None:
            features = self.downsample(every_other(features))
        return F.relu(change + features, inplace=True)


class ResNet18(nn.Module):
    """Unlike the libraries' versions it can be narrowed, cut short, and built without imports
    that take seconds. Its tensors have their names, so it loads their weights."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int = 64, stages: int = 4) -> None:
        super().__init__()
        for name, values in (("mean", IMAGENET_MEAN), ("deviation", IMAGENET_STD)):
            # No file holds them, so they must be real in a network built on the meta device.
            self.register_buffer(
                name, torch.tensor(values, device="cpu").view(3, 1, 1), persistent=False
            )
        self.widths = [width, *(width << stage for stage in range(stages))]
        self.conv1 = Conv(3, width, 7, 2, 3, bias=False)
        self.bn1 = BatchNorm(width)
        for stage in range(1, stages + 1):
            inputs, outputs = self.widths[stage - 1 : stage + 1]
            first = Block(inputs, outputs, stride=1 if stage == 1 else 2)
            self.add_module(f"layer{stage}", nn.Sequential(first, Block(outputs, outputs, 1)))

    def folded(self) -> "ResNet18":
        """Merge each frozen normalisation into the convolution before it."""
        for block in list(self.modules()):
            for names in (("conv1", "bn1"), ("conv2", "bn2"), ("downsample.0", "downsample.1")):
                if getattr(block, names[0].partition(".")[0], None) is not None:
                    pair: list[Any] = [block.get_submodule(name) for name in names]
                    block.set_submodule(names[0], nn.utils.fuse_conv_bn_eval(*pair))
                    block.set_submodule(names[1], nn.Identity())
        return self.requires_grad_(False)

    def forward(self, images: Tensor, stages: int = 4) -> list[Tensor]:
        """The stem's output, then that of each stage, up to `stages`."""
        features = [F.relu(self.bn1(self.conv1((images - self.mean) / self.deviation)))]
        current = F.max_pool2d(features[0], 3, 2, 1)
        for stage in range(1, min(stages + 1, len(self.widths))):
            current = self.get_submodule(f"layer{stage}")(current)
            features.append(current)
        return features
