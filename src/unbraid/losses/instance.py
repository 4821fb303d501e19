"""Instance discrimination (Wu et al., 2018), and DisMo's loss on its features."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unbraid.losses.reconstruction import feature_distance
from unbraid.nn.augment import Transform
from unbraid.nn.resnet import ResNet18

_TEMPERATURE = 0.07
_NEGATIVES = 4096
_EMBEDDING = 128
_VIEW = Transform(flip=True, crop=0.2, colour=0.4)


class InstanceDiscrimination(nn.Module):
    """A ResNet-18 that learns to tell each training image from all the others."""

    bank: Tensor

    def __init__(self, images: int, width: int) -> None:
        super().__init__()
        self.network = ResNet18(width).eval()
        self.embedding = nn.Linear(self.network.widths[-1], _EMBEDDING)
        self.register_buffer("bank", F.normalize(torch.randn(images, _EMBEDDING), dim=1))

    def pretraining_loss(self, images: Tensor, indices: Tensor) -> Tensor:
        """Match a changed view of each image to its entry in the bank, against random entries."""
        features = self.network.train()(_VIEW(images))[-1].mean((2, 3))
        self.network.eval()
        embedded = F.normalize(self.embedding(features).float(), dim=1)
        others = torch.randint(len(self.bank), (_NEGATIVES,), device=indices.device)
        own = (embedded * self.bank[indices]).sum(1, keepdim=True)
        rest = (embedded @ self.bank[others].T).masked_fill(indices[:, None] == others, -torch.inf)
        first = (indices[:, None] == indices).int().argmax(1)  # One value for a repeated image.
        self.bank[indices] = F.normalize(self.bank[indices] + embedded.detach(), dim=1)[first]
        return -(torch.cat([own, rest], dim=1) / _TEMPERATURE).log_softmax(1)[:, 0].mean()

    def forward(self, swapped: Tensor, reconstructed: Tensor) -> Tensor:
        """Eq. 5, for pairs of images that share a style."""
        levels = [level.chunk(2) for level in self.network(torch.cat([swapped, reconstructed]))]
        return feature_distance([level[0] for level in levels], [level[1] for level in levels])
