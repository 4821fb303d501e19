"""Published data sets, recognised by their file names, and the truth that those names hold."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from unbraid.data.framing import Window
from unbraid.data.sources.listing import Listing

CELEBA_WINDOW = Window(source=(178, 218), side=128)


@dataclass(frozen=True)
class Layout:
    name: str
    title: str = ""
    pattern: str = ""
    """Matches an image's name. Its groups: identity (of the object or person), label and pose."""
    classes: str = ""
    """Where the default classes come from, in words."""
    faces: bool = False

    def match(self, name: str) -> re.Match[str] | None:
        return re.search(self.pattern, name)


FOLDERS = Layout("folders")
CELEBA_HQ = Layout("celeba-hq", "CelebA-HQ", faces=True)
CELEBA = Layout("celeba", "CelebA", r"(^|/)\d{6}\.\w+$", "CelebA's identity table", faces=True)
EDGES2SHOES = Layout(
    "edges2shoes",
    "edges2shoes",
    r"^(?P<pose>.*\d_AB)\.\w+/(?P<label>edges|photo)$",
    "the left and right halves",
)
MARKET = Layout(
    "market1501",
    "Market-1501",
    r"(^|/)(?P<identity>-1|\d{4})_c\ds\d+_\d+_\d+(\.\w+)+$",
    "the file names",
)
MARKET_JUNK = ("-1", "0000")
_BY_NAME = (
    Layout(
        "cars3d",
        "Cars3D",
        r"(?i)(?P<identity>car_\d+)_mesh\.mat/(?P<pose>az[^/]+)$",
        "the file names",
    ),
    Layout(
        "chairs",
        "the demo chairs",
        r"(^|/)(?P<identity>chair_\d+)/(?P<pose>az\d{3}_el-?\d+(_scene\d)?)\.png$",
        "the folders",
    ),
    Layout(
        "chairs3d",
        "3D Chairs",
        r"(^|/)(?P<identity>[^/]+)/renders/image_\d+_(?P<pose>p\d+_t\d+)_r\d+\.png$",
        "the folders",
    ),
    EDGES2SHOES,
    MARKET,
)


def is_celeba(root: str, listing: Listing) -> bool:
    """Known before decoding, since it decides the crop. `root` is the data's own name."""
    marks = ("img_align_celeba", "identity_celeba.", "list_attr_celeba.")
    return any(mark in f"{root}/{file.name}".lower() for file in listing.files for mark in marks)


def recognise(root: str, names: Sequence[str], celeba: bool) -> Layout:
    """The layout that nearly all of the images follow."""
    for layout in (CELEBA,) * celeba + _BY_NAME:
        if sum(layout.match(name) is not None for name in names) >= 0.9 * len(names):
            return layout
    if re.search(r"celeba[_ -]?hq", f"{root}/{names[0]}", re.IGNORECASE):
        return CELEBA_HQ
    return FOLDERS
