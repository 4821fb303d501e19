import io
import os
import tarfile
from pathlib import Path

import numpy as np
import pytest
from metrics.stand_ins import Constant, Copier, image_set, noise
from PIL import Image
from scipy.spatial.transform import Rotation
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2.functional import rotate

from unbraid.errors import UnbraidError
from unbraid.evaluation.metrics.evaluation_set import EvaluationSet
from unbraid.evaluation.metrics.face_geometry import HEAD, angle_error, head_pose, landmark_error
from unbraid.evaluation.metrics.face_models import FACE_MODELS_VARIABLE, FaceModels
from unbraid.evaluation.metrics.faces import faces


@pytest.mark.parametrize("angles", [(0, 0, 0), (30, 0, 0), (0, -20, 0), (0, 0, 15), (-40, 12, 8)])
def test_head_pose_recovers_a_known_rotation_at_any_scale_and_place(angles):
    landmarks = np.zeros((1, 68, 2))
    turned = Rotation.from_euler("yxz", angles, degrees=True).apply(list(HEAD.values()))
    landmarks[0, list(HEAD)] = turned[:, :2] / 300 + (0.4, 0.6)
    assert head_pose(landmarks)[0] == pytest.approx(angles, abs=1e-6)


def test_errors_worked_by_hand():
    moved = np.zeros((1, 68, 2)) + np.array([1, 7]) / 128
    assert landmark_error(np.zeros((1, 68, 2)), moved) == pytest.approx([5])
    assert angle_error(np.array([179, 10]), np.array([-179, 30])) == pytest.approx([2, 20])


def test_without_dlib_identity_is_by_dinov2_and_named_so():
    found = faces(Copier("style"), EvaluationSet(image_set(noise(4)), faces=True))
    assert found.scores["identity_similarity_dinov2"].value == pytest.approx(1, abs=1e-5)
    assert "identity_similarity" not in found.scores
    assert any("expression_error" in name for name in found.skipped)


def test_a_folder_without_the_models_is_named(tmp_path):
    with pytest.raises(UnbraidError, match="does not hold shape_predictor_68"):
        FaceModels(tmp_path)


@pytest.fixture(scope="module")
def eval_set(shared_data):
    if not (folder := os.environ.get(FACE_MODELS_VARIABLE)):
        pytest.skip(f"{FACE_MODELS_VARIABLE} is not set")
    with tarfile.open(shared_data / "celeba.tar") as archive:
        names = sorted(name for name in archive.getnames() if name.endswith(".jpg"))[:12]
        photos = [Image.open(io.BytesIO(archive.extractfile(name).read())) for name in names]
    pixels = [np.array(photo.crop((25, 45, 153, 173)).resize((64, 64))) for photo in photos]
    return EvaluationSet(image_set(pixels), faces=True, face_models=FaceModels(Path(folder)))


def test_copiers_of_real_faces_score_the_optimum_and_the_floor(eval_set):
    content, style = (faces(Copier(code), eval_set).scores for code in ("content", "style"))
    assert content["faces_detected"].value > 0.8
    assert style["identity_similarity"].value == pytest.approx(1)
    assert content["identity_similarity"].value < 0.92
    for name in ("expression_error", "yaw_error", "pitch_error", "roll_error"):
        assert content[name].value == 0
        assert style[name].value == style[f"{name}_style_copy"].value > 1


def test_results_without_a_face_are_counted_and_not_scored(eval_set):
    found = faces(Constant(size=64), eval_set)
    assert found.scores["faces_detected"].value == 0
    assert "expression_error" not in found.scores


def test_turning_a_real_photo_turns_the_head_pose(eval_set):
    photos = eval_set.pool.images(range(12))
    versions = photos, photos.flip(-1), rotate(photos, -10, InterpolationMode.BILINEAR)
    found = [eval_set.face_models([version]) for version in versions]
    kept = np.all([each.found for each in found], axis=0)
    plain, mirrored, rolled = (head_pose(each.landmarks[kept]) for each in found)
    assert np.corrcoef(plain[:, 0], mirrored[:, 0])[0, 1] < -0.9
    assert np.median(rolled[:, 2] - plain[:, 2]) == pytest.approx(10, abs=1.5)
