"""dlib's face detector, 68 landmarks and identity descriptor."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from unbraid.data.imageset import to_bytes
from unbraid.errors import UnbraidError
from unbraid.evaluation.metrics.score import Array

FACE_MODELS_VARIABLE = "UNBRAID_FACE_MODELS"
LANDMARK_FILE = "shape_predictor_68_face_landmarks.dat"
IDENTITY_FILE = "dlib_face_recognition_resnet_model_v1.dat"
FACE_MODELS_NEED = (
    f"dlib (the `faces` extra), and a folder that holds {LANDMARK_FILE}, named by --face-models "
    f"or {FACE_MODELS_VARIABLE}"
)
# The detector misses faces under 80 px, and faces that touch the edge.
_SIDE = 160
_MARGIN = 32


@dataclass(frozen=True)
class Faces:
    """One row an image, NaN where no face was found."""

    landmarks: Array
    """N x 68 x 2, in shares of the image's shorter side."""
    identities: Array
    """N x 128."""

    @property
    def found(self) -> Array:
        return np.isfinite(self.landmarks[:, 0, 0])


class FaceModels:
    def __init__(self, folder: Path) -> None:
        if not (folder / LANDMARK_FILE).is_file():
            raise UnbraidError(
                f"{folder} does not hold {LANDMARK_FILE}. Get it from dlib.net/files, unpack it "
                f"there, and put {IDENTITY_FILE} beside it."
            )
        if find_spec("dlib") is None:
            raise UnbraidError("Face models need dlib. Install unbraid with its `faces` extra.")
        import dlib

        self._detect = dlib.get_frontal_face_detector()
        try:
            self._locate = dlib.shape_predictor(str(folder / LANDMARK_FILE))
            self._describe = None
            if (folder / IDENTITY_FILE).is_file():
                self._describe = dlib.face_recognition_model_v1(str(folder / IDENTITY_FILE))
        except RuntimeError as error:
            raise UnbraidError(
                f"A face model in {folder} is damaged. Fetch it again, and unpack it."
            ) from error

    @property
    def knows_identity(self) -> bool:
        return self._describe is not None

    def __call__(self, images: Iterable[Tensor], identify: bool = False) -> Faces:
        """The largest face of each image of the batches."""
        landmarks, identities = [], []
        for batch in images:
            side = max(_SIDE, min(*batch.shape[2:], 2 * _SIDE))
            shape = [round(side * length / min(batch.shape[2:])) for length in batch.shape[2:]]
            resized = F.interpolate(batch, size=shape, mode="bicubic", antialias=True)
            for pixels in to_bytes(F.pad(resized, (_MARGIN,) * 4, mode="replicate")).numpy():
                points, identity = np.full((68, 2), np.nan), np.full(128, np.nan)
                if boxes := self._detect(pixels, 0):
                    face = self._locate(pixels, max(boxes, key=lambda box: box.area()))
                    points = (np.array([(p.x, p.y) for p in face.parts()]) + 0.5 - _MARGIN) / side
                    if identify and self._describe is not None:
                        identity = np.array(self._describe.compute_face_descriptor(pixels, face))
                landmarks.append(points)
                identities.append(identity)
        return Faces(np.stack(landmarks), np.stack(identities))
