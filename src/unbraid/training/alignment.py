"""Opening a run's data: learning its subject, and cropping photos to it where they need that."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch

from unbraid.data.cache.pack import Pack
from unbraid.data.crops import Crops
from unbraid.data.dataset import Dataset, open_dataset
from unbraid.data.framing import Framing, own_shape
from unbraid.data.sources.files import File, Source
from unbraid.errors import UnbraidError
from unbraid.model import Model
from unbraid.model.crops import photo_keys, recorded_cropper, recorded_locations
from unbraid.model.subject import FEATURES, read_locator, write_locator
from unbraid.nn.pretrained import DINOV2, are_at_hand, require_weights
from unbraid.subject.features import PatchFeatures
from unbraid.subject.gate import learn_gate
from unbraid.subject.learning import learn_subject
from unbraid.subject.locator import Locator, of_own_kind, to_json
from unbraid.training.config import Request
from unbraid.training.folder import RunFolder

_WITHOUT = "This model will take every picture as it is framed, and not look for its subject"
_NO_PARTS = (
    "A detail stage learns without them too, and then follows an animal's head poorly; dismo "
    "starts from outlines alone, and has no perceptual loss."
)


class Aligner:
    """After `open`, it holds what the run and its model keep."""

    def __init__(
        self, device: torch.device, run: RunFolder | None = None, parent: Model | None = None
    ) -> None:
        self.device, self.run, self.parent = device, run, parent
        self.extractor = cache(lambda: PatchFeatures(device))
        self.locator: Locator | None = None
        self.locations: dict[str, Any] = {}

    @property
    def aligned(self) -> bool:
        return bool(self.locations)

    @property
    def has_features(self) -> bool:
        """Whether the model finds subjects, and the published weights for that are at hand."""
        return self.locator is not None and are_at_hand([DINOV2])

    def open(self, data: Source, request: Request, keeps_shape: bool) -> Dataset:
        """With `keeps_shape`, images that are framed on an oblong subject give the model theirs."""
        if self.run is not None and self.run.subject.exists():
            self.locator = read_locator(self.run.subject, self.run.model / FEATURES, self.device)
            self.locations = recorded_locations(self.run.path)
            cropper = recorded_cropper(self.locations)
            return open_dataset(data, request.framing, request.data, cropper)

        def shaped(framing: Framing, sizes: Counter[tuple[int, int]]) -> Framing:
            return own_shape(framing, sizes) if keeps_shape else framing

        def crop(files: Sequence[File], pack: Pack) -> Crops:
            sizes = Counter((row.width, row.height) for row in pack.rows)
            return self._learn(files, pack, shaped(pack.framing, sizes), request.align)

        finds, notes = self._finds(request)
        dataset = open_dataset(data, request.framing, request.data, crop if finds else None)
        if (
            not self.locations
            and (framing := shaped(dataset.framing, dataset.sizes)) != dataset.framing
        ):
            dataset = open_dataset(data, framing, request.data)
        if self.locator is not None and self.parent is None and len(dataset.train) > 1:
            self.locator.gate = learn_gate(dataset.train)
            size, count = dataset.sizes.most_common(1)[0]
            is_usual = not self.locations and count >= 0.9 * dataset.sizes.total()
            self.locator.usual_size = size if is_usual else None
        dataset.notes.extend(notes)
        return dataset

    def keep_in(self, run: RunFolder) -> None:
        if self.locator is not None and not run.subject.exists():
            write_locator(run.subject, self.locator, locations=self.locations)

    def _finds(self, request: Request) -> tuple[bool, list[str]]:
        """Whether to find subjects, and what to say if not."""
        asked = True if request.align and request.find is None else request.find
        if asked is False and request.align:
            raise UnbraidError(
                "align=true crops photos to their subject, which --no-find rules out."
            )
        if self.parent is not None and self.parent.locator is not None:
            return asked is not False, []
        if asked is not None:
            require_weights([DINOV2] * asked)
            return asked, [] if asked else [f"{_WITHOUT}."]
        if request.preset == "tiny" or self.parent is not None:
            return False, [f"{_WITHOUT}. --find changes that."]
        if not are_at_hand([DINOV2]):
            return False, [f"{_WITHOUT}, since the weights for that could not be had. {_NO_PARTS}"]
        return True, []

    def _learn(
        self, files: Sequence[File], pack: Pack, framed_as: Framing, align: bool | None
    ) -> Crops:
        keys = photo_keys(files, pack)
        align = False if align is None and pack.known_layout else align
        if self.parent is not None and self.parent.locator is not None:
            # New photos are framed as the old model's were.
            self.locator = self.parent.locator
            found = {} if align is False else self.locator.locations(files, pack)
        else:
            templates = learn_subject(self.extractor, files, pack, framed_as, align)
            self.locator, found = Locator(templates, self.extractor), {}
            if templates.discovered:
                located = self.locator.locate([files[number] for number in keys], pack.framing)
                found = dict(zip(keys, of_own_kind(located), strict=True))
        self.locations = {keys[number]: to_json(location) for number, location in found.items()}
        return recorded_cropper(self.locations)(files, pack)
