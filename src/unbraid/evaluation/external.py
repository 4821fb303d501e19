"""Scoring a folder of translations that any program made."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from unbraid.data.dataset import DataSettings, open_dataset
from unbraid.data.framing import Framing
from unbraid.data.grouping import members, rank_in_class
from unbraid.data.imageset import ImageSet
from unbraid.data.inputs import open_images
from unbraid.data.labels.pairs import Pair, read_pairs, read_size
from unbraid.data.sources.memory import as_source
from unbraid.errors import UnbraidError
from unbraid.evaluation.ground_truth import Source
from unbraid.evaluation.groups import choose_groups
from unbraid.evaluation.measuring import Options, describe, measure, require_scores
from unbraid.evaluation.metrics.diversity import TRANSLATIONS
from unbraid.evaluation.metrics.external import EXTERNAL_METRICS, ExternalTranslations
from unbraid.evaluation.metrics.score import Array
from unbraid.evaluation.precision import full_float32
from unbraid.evaluation.scores import Scores
from unbraid.hardware import choose_device
from unbraid.settings import validate


@full_float32()
def score_translations(table: Path, options: Options, device: str) -> Scores:
    data, train_data, poses = options.data, options.train_data, options.poses
    if data is None:
        raise UnbraidError(f"Name the images that {table} lists: unbraid evaluate FOLDER DATA.")
    chosen, framing = choose_groups(options.metrics), Framing(size=read_size(table))
    truth = {"labels": options.labels, "poses": poses}
    tables = {key: str(value) for key, value in truth.items() if isinstance(value, str | PathLike)}
    settings, data = validate(DataSettings, tables, "The labels"), as_source(data, **truth)
    dataset = open_dataset(data, framing, settings)
    everything, random = dataset.everything, np.random.default_rng(options.seed)
    pairs = read_pairs(table, everything)
    external, named = _sample(pairs, everything, framing, 4 * options.samples, random)

    real = dataset if train_data is None else open_dataset(as_source(train_data), framing, settings)
    training = real.train or real.everything
    others = np.flatnonzero(~np.isin(training.hashes, everything.hashes[named]))
    words = f"{len(external.contents):,} of the {len(pairs):,} translations of {data}"
    source = Source(everything.subset(named), training.subset(others), dataset.faces, words)
    groups = [
        replace(g, measure=EXTERNAL_METRICS[g.name]) for g in chosen if g.name in EXTERNAL_METRICS
    ]
    eval_set = options.evaluation_set(source, groups, choose_device(device))
    eval_set.pool = eval_set.images

    name = table.resolve().parent.name
    found = measure(external, eval_set, groups, name)
    found.skipped |= {
        group.name: "a model" for group in chosen if group.name not in EXTERNAL_METRICS
    }
    about = {"model": name, "method": "given translations", **describe(source, eval_set)}
    return Scores(require_scores(found).scores, about, found.notes, found.skipped, found.galleries)


def _sample(
    pairs: list[Pair], images: ImageSet, framing: Framing, count: int, random: np.random.Generator
) -> tuple[ExternalTranslations, Array]:
    """Up to `count` pairs, and the images that they need, which become the pool."""
    labels = np.zeros(len(images), np.int64) if images.labels is None else images.labels
    of_class = members(labels)
    contents = np.array([pair.content for pair in pairs])
    styles = np.array(
        [p.style if p.target is None else random.choice(of_class[p.target]) for p in pairs]
    )
    # Families come whole, or diversity could not be measured on a sample.
    families = np.unique(contents * len(of_class) + labels[styles], return_inverse=True)[1]
    families = random.permutation(families.max() + 1)[families]
    order = random.permutation(len(pairs))
    turns = rank_in_class(families[order]) // TRANSLATIONS
    chosen = random.permutation(order[np.lexsort((families[order], turns))][:count])

    contents, styles = contents[chosen], styles[chosen]
    truths = np.full(len(chosen), -1)
    if (poses := images.poses) is not None:
        views = {view: row for row, view in enumerate(zip(labels, poses, strict=True))}
        truths[:] = [
            views.get(view, -1) for view in zip(labels[styles], poses[contents], strict=True)
        ]
        truths[(truths == contents) | (truths == styles)] = -1
    named = np.unique(np.concatenate([contents, styles, truths[truths >= 0]]))
    return ExternalTranslations(
        outputs=open_images([pairs[number].output for number in chosen], framing),
        contents=np.searchsorted(named, contents),
        styles=np.searchsorted(named, styles),
        by_reference=np.array([pairs[number].target is None for number in chosen]),
        truths=np.where(truths < 0, -1, np.searchsorted(named, truths)),
        families=families[chosen],
    ), named
