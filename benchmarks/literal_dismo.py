"""DisMo by the paper's recipe, at length: python benchmarks/literal_dismo.py DATA RUN

It has `paper`'s losses and codes on `small`'s networks, at 32 px. Each of 3,000 images of 40 cars
is seen 100 times, and 20 other cars are scored. It takes an hour on one core, and resumes.
"""

import json
import sys
from pathlib import Path

import unbraid
from unbraid.methods.presets import NARROW_ENCODER, NARROW_GENERATOR

CARS = [f"car_{number:03d}" for number in range(1, 62) if number != 55]  # There is no 55th.
IMAGES, VISITS, BATCH = 3000, 100, 64
SHARES = {"instance": 0.1, "codes": 1, "encoders": 0.6}
CHANGES = {
    "data.classes": CARS,
    "codes.batch_size": BATCH,
    "codes.rate": 3e-3,  # The published rates are for networks ten times the size.
    "encoders.rate": 1e-3,
    "generator.widths": NARROW_GENERATOR.widths,
    "generator.hidden": NARROW_GENERATOR.hidden,
    "generator.full_resolution": False,
    "encoder.widths": NARROW_ENCODER.widths,
    "encoder.full_resolution": False,
} | {f"{stage}.share": share for stage, share in SHARES.items()}

if __name__ == "__main__":
    model = unbraid.train(
        Path(sys.argv[1], "cars3d.tar"),
        sys.argv[2],
        method="dismo",
        preset="paper",
        size=32,
        holdout=1 / 3,
        steps=round(sum(SHARES.values()) * IMAGES * VISITS / BATCH),
        find=False,
        set=[f"{name}={json.dumps(value)}" for name, value in CHANGES.items()],
    )
    for title, reader in {"Encoders": model, "Fitted codes": model.fitting()}.items():
        scores = unbraid.evaluate(reader, metrics=["reconstruction_l1", "transfer", "probes"])
        print(f"{title}\n{scores.summary()}")
