"""From one photo to voxels, a mesh and a picture."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from unbraid.apps.views import distinct_contents, in_poses
from unbraid.data.inputs import ImagesLike, as_images
from unbraid.errors import UnbraidError
from unbraid.extras import require_extra
from unbraid.files import AnyPath, as_path, atomic_write
from unbraid.hardware import choose_device
from unbraid.model import Model, as_model
from unbraid.outputs import make_folder, output_folder
from unbraid.pictures.files import save_picture
from unbraid.pictures.sheets import contact_sheet
from unbraid.shape.drawing import draw
from unbraid.shape.folder import load_network
from unbraid.shape.pix2vox import THRESHOLD, Pix2Vox
from unbraid.shape.voxels import SIDE
from unbraid.sizes import aspect_of

GENERATED_VIEWS = 5
_FILES = ("voxels.npy", "mesh.obj", "mesh.glb", "shape.png")


def reconstruct(
    run: AnyPath,
    image: ImagesLike,
    out: AnyPath | None = None,
    *,
    model: Model | AnyPath | None = None,
    views: int = GENERATED_VIEWS,
    force: bool = False,
    find: bool = True,
    device: str = "auto",
) -> NDArray[np.bool_]:
    """The voxels of the object in `image`, also written with a mesh into the folder `out`.

    With `model`, the network also sees `views` views that it generates from the photo, in which
    that model first finds the object.
    """
    folder = None
    if out is not None:
        require_extra("mesh")
        folder = output_folder(out, _FILES, [image, model], force)
    network, config = load_network(as_path(run), choose_device(device))
    model = None if model is None else as_model(model, device).finding(find)
    alike = model is not None and aspect_of(model.framing.size) == aspect_of(config.framing.size)
    seen = as_images(image, config.framing, model.cropper if model and alike else None)
    if len(seen) != 1:
        raise UnbraidError(f"IMAGE must be one image, and is {len(seen):,}. Name a single one.")
    if model is not None:
        seen = with_generated_views(model, seen, distinct_contents(model, views))
    chances = predict(network, seen)
    voxels = (chances > THRESHOLD).numpy()
    if not voxels.any():
        raise UnbraidError("The network sees no object. Train it for longer, on images like this.")
    if folder is not None:
        _write(folder, chances.numpy(), seen)
    return voxels


def with_generated_views(model: Model, photo: Tensor, contents: Tensor) -> Tensor:
    made = in_poses(model, model.translator.read(as_images(photo, model.framing)), contents)
    return torch.cat([photo, F.interpolate(made, photo.shape[2:], mode="bilinear", antialias=True)])


@torch.no_grad()
def predict(network: Pix2Vox, views: Tensor) -> Tensor:
    """Each voxel's probability, from V x 3 x H x W views of one object."""
    return network(views[:, None].to(network.mean_shape.device))[0].cpu()


def _write(folder: Path, chances: NDArray[np.float32], seen: Tensor) -> None:
    import trimesh
    from skimage.measure import marching_cubes

    make_folder(folder)
    with atomic_write(folder / "voxels.npy") as partial:
        np.save(partial, chances > THRESHOLD)
    corners, faces, _, _ = marching_cubes(
        np.pad(chances, 1), THRESHOLD, gradient_direction="ascent"
    )
    # A unit cube about the origin, with y up, as viewers of both formats expect.
    mesh = trimesh.Trimesh((corners[:, [1, 2, 0]] - (SIDE + 1) / 2) / SIDE, faces)
    for name in ("mesh.obj", "mesh.glb"):
        with atomic_write(folder / name) as partial:
            mesh.export(partial)
    drawn = draw(chances > THRESHOLD, [30, 120, 210, 300], 20, 128)
    photo = F.interpolate(seen[:1], 128, mode="bilinear", antialias=True)
    save_picture(contact_sheet(torch.cat([photo, drawn]), 5), folder / "shape.png")
