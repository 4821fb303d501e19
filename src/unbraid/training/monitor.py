"""What a run shows of itself: metrics.jsonl, previews, progress and events."""

import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from PIL import Image
from rich.progress import Progress

from unbraid.console import console, say
from unbraid.data.imageset import ImageSet
from unbraid.methods.stage import Stage, batches_of
from unbraid.pictures.files import save_picture, to_pil
from unbraid.training.events import Callback, TrainingEvent
from unbraid.training.state import RunState
from unbraid.training.stepper import StepLosses

_LOG_LINES, _MOST_STEPS_A_LINE, _PREVIEWS, _PROBED_IMAGES = 50, 50, 10, 2048


class Monitor:
    def __init__(
        self, state: RunState[Any], shown: ImageSet, bar: Progress, callbacks: Sequence[Callback]
    ) -> None:
        self.state, self.bar, self.left, total = state, bar, timedelta(), state.config.total
        self.callbacks = callbacks
        self.shown = shown.images(np.random.default_rng(0).permutation(len(shown))[:14])
        self.log_every = min(max(total // _LOG_LINES, 1), _MOST_STEPS_A_LINE)
        self.preview_every = max(total // _PREVIEWS, 10)
        self.task = bar.add_task("", total=total, completed=state.step, left="")
        self.unread: list[StepLosses] = []
        self.logged_at = time.perf_counter()
        state.folder.rewind_log(state.step)

    def after_step(
        self, stage: Stage, losses: StepLosses, done: int, steps: int, seconds_left: float
    ) -> None:
        """`done` of the stage's `steps` are now taken."""
        step, points = self.state.step, self.state.config.runtime.leakage_points
        self.unread.append(losses)
        self.left, total = timedelta(seconds=round(seconds_left)), self.state.config.total
        self.bar.update(
            self.task, description=stage.name, completed=step, total=total, left=self.left
        )
        probing = points and (done == 1 or done * points // steps > (done - 1) * points // steps)
        previewing = step % self.preview_every == 0 or done == steps
        if step % self.log_every == 0 or probing or previewing:
            self.flush(stage, bool(probing), previewing)

    def flush(self, stage: Stage, probing: bool = False, previewing: bool = False) -> None:
        """Read the losses from the device, check them, and log their means."""
        if not self.unread:
            return
        names = [name for names, _ in self.unread for name in names]
        values = torch.cat([values for _, values in self.unread]).cpu().numpy()
        for position in np.flatnonzero(~np.isfinite(values))[:1]:
            raise self.state.diverged(f"The loss '{names[position]}' of stage '{stage.name}' is")
        images = len(self.unread) * stage.batch_size
        event = TrainingEvent(
            step=self.state.step,
            total=self.state.config.total,
            stage=stage.name,
            losses={
                name: float(values[np.array(names) == name].mean(dtype=float))
                for name in dict.fromkeys(names)
            },
            images_per_second=round(images / (time.perf_counter() - self.logged_at), 2),
            leakage=self._leakage(stage) if probing else None,
            preview=self._preview(stage) if previewing else None,
        )
        self.state.folder.log({"stage": event.stage, "step": event.step} | event.measurements())
        for callback in self.callbacks:
            with torch.enable_grad():  # Put back, if a callback turns it off.
                callback(event)
        self.unread, self.logged_at = [], time.perf_counter()

    def _preview(self, stage: Stage) -> Image.Image:
        step, total = self.state.step, self.state.config.total
        grid = self.state.preview(self.shown)
        save_picture(grid, self.state.folder.previews / f"{step:08d}-{stage.name}.png")
        if not console.is_terminal:
            say(f"{stage.name}: step {step:,} of {total:,}, about {self.left} left")
        return to_pil(grid)

    @torch.no_grad()
    def _leakage(self, stage: Stage) -> dict[str, float] | None:
        """OverLORD's Figure 14."""
        from unbraid.evaluation.metrics.probes import label_leakage

        data, device = self.state.data, self.state.device
        if stage.codes is None or data.labels is None:
            return None
        rows = np.unique(stage.epoch)
        rows = np.random.default_rng(0).permutation(rows)[:_PROBED_IMAGES]
        codes = [stage.codes(batch).content.cpu() for batch in batches_of(data, rows, device)]
        leakage = label_leakage(torch.cat(codes), data.labels[rows], data.hashes[rows])
        return {"label_from_content": leakage[0], "chance": leakage[1]} if leakage else None
