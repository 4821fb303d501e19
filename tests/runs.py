"""Helpers for tests that look at run folders."""

import json

import unbraid


def train(data, out, method="lord", **options):
    budget = {} if "minutes" in options else {"steps": 12}
    defaults = {"method": method, "preset": "tiny", "device": "cpu"} | budget
    return unbraid.train(data, out, **defaults | options)


def snapshot(folder):
    """Every file's bytes and time, to show that nothing was changed."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def weights(run):
    return (run / "model" / "model.safetensors").read_bytes()


def logged(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def config(run):
    return json.loads((run / "config.json").read_text())


def edit_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))
