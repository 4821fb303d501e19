"""LORD: Gabbay and Hoshen, "Demystifying Inter-Class Disentanglement", ICLR 2020."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar

import torch
from pydantic import Field

from unbraid.codes import Codes
from unbraid.data.imageset import ImageSet
from unbraid.methods import presets
from unbraid.methods.base import register
from unbraid.methods.baselines.style_clusters import StyleClusters
from unbraid.methods.bottleneck import Bottlenecked, BottleneckSettings
from unbraid.methods.latent import (
    StyledByRest,
)
from unbraid.methods.stage import Batch, Losses, Stage, Update
from unbraid.nn.pretrained import RESNET18
from unbraid.nn.tables import CodeTable, class_means
from unbraid.settings import Weight, Width


class ClassSettings(BottleneckSettings):
    label_size: Width = 128
    """Dimensions of a class's code."""
    label_rate: Weight = 0.02
    """Learning rate of the class codes."""


class LordSettings(ClassSettings):
    style_clusters: int = Field(default=1, ge=1, le=4096)
    """Above 1, split each class into this many styles, by k-means on ImageNet features."""

    def pretrained(self) -> list[str]:
        return super().pretrained() + ([RESNET18] if self.style_clusters > 1 else [])


S = TypeVar("S", bound=ClassSettings)


class ClassSupervised(Bottlenecked[S]):
    """A code for each class, beside each image's content."""

    needs_labels = True

    def prepare(self, data: ImageSet) -> None:
        super().prepare(data)
        self.label_table = CodeTable(len(data.classes), self.settings.label_size)

    def adopt(self, codes: Codes) -> None:
        super().adopt(codes)
        assert codes.label is not None
        labels = torch.as_tensor(self.labels, device=codes.label.device)
        self.label_table.codes.copy_(class_means(codes.label, labels))

    def learned_codes(self, batch: Batch) -> Codes:
        return Codes(self.content_table(batch.indices), label=self.label_table(batch.labels))


@register
class Lord(ClassSupervised[LordSettings]):
    name = "lord"
    settings_type = LordSettings
    paper_epochs = 400
    presets = presets.named(presets.LORD_TINY, presets.LORD_BASE, presets.LORD_PAPER)

    def __init__(self, settings: LordSettings, size: int) -> None:
        super().__init__(settings, size)
        rest = dict.fromkeys(["label", "style"][: settings.style_clusters], settings.label_size)
        network = settings.generator.build(size, settings.content_size, sum(rest.values()))
        self.generator = StyledByRest(network)
        self.encoders = self.build_encoders({"content": settings.content_size} | rest)

    def prepare(self, data: ImageSet) -> None:
        settings = self.settings
        self.clusters: StyleClusters | None = None
        if settings.style_clusters > 1:
            self.clusters = StyleClusters(
                data, settings.style_clusters, settings.label_size, settings.encoder.view_size
            )
        super().prepare(data)

    def learned_codes(self, batch: Batch) -> Codes:
        codes = super().learned_codes(batch)
        return codes if self.clusters is None else codes.replace(style=self.clusters(batch))

    def stages(self, steps: Mapping[str, int], warm: bool) -> list[Stage]:
        first, *later = super().stages(steps, warm)
        if self.clusters is not None:
            encode = (lambda images: self.encode(images).present()["style"]) if warm else None
            first = replace(first, precompute=partial(self.clusters.find, encode))
        return [first, *later]

    def code_updates(self, warm: bool) -> list[Update]:
        settings = self.settings
        rates = {
            self.generator: settings.codes.rate,
            self.content_table: settings.content_rate,
            self.label_table: settings.label_rate,
        }
        if self.clusters is not None:
            rates[self.clusters.table] = settings.label_rate

        def loss(batch: Batch) -> Losses:
            return self.reconstruct(self.learned_codes(batch), batch.images)

        return [Update(loss, settings.codes.optimiser(rates))]
