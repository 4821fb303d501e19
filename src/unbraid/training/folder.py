"""The run folder: see docs/formats.md."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from unbraid.errors import UnbraidError
from unbraid.files import OUTPUT_MARKER, is_vacant
from unbraid.migrations import current_config
from unbraid.model.folder import CONFIG, MODEL_FOLDER, VERDICT
from unbraid.model.subject import SUBJECT
from unbraid.settings import validate
from unbraid.storage import check_version, read_document, write_json, write_text
from unbraid.training.config import RunConfig


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / CONFIG
        self.checkpoint = path / "checkpoint.safetensors"
        self.replay = path / "inherited.safetensors"
        self.subject = path / SUBJECT
        self.metrics = path / "metrics.jsonl"
        self.previews = path / "previews"
        self.tensorboard = path / "tensorboard"
        self.model = path / MODEL_FOLDER
        self.verdict = path / VERDICT
        self.extension = path / "extension"
        self.accepted = path / ".accepted"

    def read_config(self) -> RunConfig | None:
        """The run that is here, or None if there is room for one."""
        if is_vacant(self.path):
            return None
        signs = (self.path / OUTPUT_MARKER, self.checkpoint, self.metrics)
        if not self.config.is_file() or not any(sign.exists() for sign in signs):
            raise UnbraidError(
                f"{self.path} already exists and is not a run of unbraid. Nothing was changed. "
                "Give --out a new or empty folder."
            )
        document = read_document(self.config)
        check_version(document, self.config)
        return validate(RunConfig, current_config(document), f"{self.config} is damaged")

    def holds_another_run(self, changes: Iterable[str]) -> UnbraidError:
        return UnbraidError(
            f"{self.path} holds a different run, and was left as it is: {'; '.join(changes)}. "
            "Repeat its command to resume it, or choose another --out."
        )

    def write_config(self, config: RunConfig) -> None:
        write_json(self.config, config.model_dump(mode="json"))

    @contextmanager
    def locked(self, expected: RunConfig | None) -> Iterator[None]:
        """Be the only trainer here. The system drops the lock when the process dies."""
        busy = UnbraidError(
            f"Another process is already training in {self.path}. Wait, or use another --out."
        )
        lock = FileLock(self.path / ".lock", blocking=False)
        is_new = not self.path.exists()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
            (self.path / OUTPUT_MARKER).open("a").close()
        except Timeout:
            raise busy from None
        except OSError as error:
            raise UnbraidError(
                f"Cannot write to {self.path}: {error.strerror}. Choose another --out."
            ) from error
        try:
            if self.read_config() != expected:
                raise busy
            yield
        finally:
            if is_new and is_vacant(self.path):  # The run was refused before it began.
                shutil.rmtree(self.path, ignore_errors=True)
            lock.release()

    def log(self, line: Mapping[str, Any]) -> None:
        try:
            with self.metrics.open("a", encoding="utf-8") as file:
                file.write(json.dumps(line) + "\n")
        except OSError as error:
            raise UnbraidError(
                f"Cannot write {self.metrics}: {error.strerror}. The last checkpoint is kept. "
                "Free some disk space, then run the same command again."
            ) from error

    def rewind_log(self, step: int) -> None:
        """Drop what was logged after the checkpoint of `step`, and any line cut short."""
        lines = self.metrics.read_bytes().splitlines() if self.metrics.exists() else []
        kept = []
        for line in lines:
            try:
                if json.loads(line)["step"] <= step:
                    kept.append(line.decode() + "\n")
            except (ValueError, KeyError, TypeError):
                continue
        write_text(self.metrics, "".join(kept))

    def discard(self) -> None:
        """Remove a run that saved no step, so that the folder can take other settings."""
        for folder in (self.model, self.previews, self.tensorboard):
            shutil.rmtree(folder, ignore_errors=True)
        for file in (self.checkpoint, self.replay, self.subject, self.metrics, self.config):
            file.unlink(missing_ok=True)
