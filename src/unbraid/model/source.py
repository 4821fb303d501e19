"""Finding a run's data again."""

from pathlib import Path

from unbraid.data.dataset import Dataset, DataSettings, open_dataset
from unbraid.data.framing import Framing
from unbraid.errors import UnbraidError
from unbraid.migrations import current_config
from unbraid.model.crops import recorded_cropper, recorded_locations
from unbraid.model.layout import CONFIG
from unbraid.settings import validate
from unbraid.storage import read_document


def reopen_data(run: Path, framing: Framing, fingerprint: str) -> Dataset | None:
    """The run's data with its split, or None if the data is gone."""
    recorded = current_config(read_document(run / CONFIG))
    if recorded.get("data_path") is None:
        raise UnbraidError(
            f"{run} was trained on images in memory, and keeps no copy of them. Pass the images to "
            "evaluate on as `data`. Or repeat the call of `unbraid.train`: it returns the finished "
            "model at once, with its held-out images."
        )
    path = Path(str(recorded["data_path"]))
    if not path.exists():
        return None
    settings = validate(DataSettings, recorded.get("data"), f"{run / CONFIG} is damaged")
    dataset = open_dataset(path, framing, settings, recorded_cropper(recorded_locations(run)))
    if dataset.fingerprint != fingerprint:
        raise UnbraidError(
            f"{path} has changed since {run} was trained on it, so its split is lost. "
            "Restore it, or name the images to use."
        )
    return dataset
