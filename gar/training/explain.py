"""``gar explain``: pictures of single clips and of the Jacobians, and a page of the mistakes."""

import re
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import torch

from gar.core.errors import bad_input, suggest
from gar.core.files import write_text
from gar.core.outputs import Origin, OutputFolder
from gar.core.progress import progress
from gar.datasets.clips import is_simulated
from gar.datasets.extraction import ReadyClip
from gar.models.features import Batch
from gar.models.jacobians import jacobians, reconstruction_r2, sparsity
from gar.models.recogniser import Recogniser
from gar.training.evaluate import HeldOutSet, clip_probabilities
from gar.training.pictures import draw_clip, draw_jacobians

PAGE_FILE = "mistakes.html"
JACOBIANS_FILE = "jacobians.png"
JACOBIAN_CLIPS = 64

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ font: 16px system-ui, sans-serif; max-width: 1200px; margin: 2em auto; padding: 0 1em }}
img {{ max-width: 100% }}
th, td {{ text-align: left; padding: 0.15em 1.5em 0.15em 0 }}
</style>
<h1>{title}</h1>
{body}
</html>
"""


def explain_split(
    model: Recogniser,
    held_out: HeldOutSet,
    out: Path,
    names: Sequence[str],
    most_mistakes: int,
    overwrite: bool,
) -> dict[str, Any]:
    """Write the pictures and the page to ``out``, and return what ``--json`` prints."""
    data = held_out.data
    index_of = {ready.clip.name: index for index, ready in enumerate(data.clips)}
    for name in names:
        if name not in index_of:
            cause = f"none of its readable {held_out.split} clips is called '{name}'"
            nearest = suggest(name, index_of) if len(index_of) < 9 else ""
            fix = nearest or f"Name one such as {next(iter(index_of))}, or pass --split all."
            raise bad_input(held_out.path, cause, fix)

    probabilities = clip_probabilities(model, held_out)
    predicted = probabilities.argmax(1)
    confidence = probabilities.max(1)
    wrong = [int(at) for at in np.argsort(-confidence) if predicted[at] != data.targets[at]]
    asked = [index_of[name] for name in names] or [0]
    drawn = list(dict.fromkeys([*asked, *wrong[: max(0, most_mistakes)]]))

    def facts_of(index: int) -> dict[str, Any]:
        clip = data.clips[index].clip
        answer = {"predicted": model.info.labels[predicted[index]]}
        return {
            "clip": clip.name,
            "label": clip.label,
            **answer,
            "confidence": float(confidence[index]),
        }

    def batch_of(indices: Sequence[int] | np.ndarray) -> Batch:
        return data.to_device(data.batch(np.array(indices)), model.device)

    facts = {index: facts_of(index) for index in {*asked, *wrong}}
    files: dict[int, str] = {}
    for index in drawn:
        stem = "clip-" + re.sub(r"[^\w.-]+", "_", facts[index]["clip"])[-80:]
        if f"{stem}.png" in files.values():
            stem += f"-{index}"
        files[index] = f"{stem}.png"
    origin = Origin(command="explain", input=str(held_out.path.resolve()))
    outputs = OutputFolder(
        out, origin, [PAGE_FILE, JACOBIANS_FILE, *files.values()], [held_out.path]
    )
    outputs.check(overwrite)

    sample = batch_of(_sample(data.clips))
    matrices = jacobians(model, sample)
    simulated = "simulated " if is_simulated(held_out.path) else ""
    title = f"{len(wrong)} of {len(data)} {simulated}{held_out.split} clips are misclassified"
    if held_out.runtime.is_main:
        with outputs.replacing() as staging, progress("Drawing", len(drawn)) as report:
            for done, index in enumerate(drawn, start=1):
                batch = batch_of([index])
                label = torch.tensor([predicted[index]], device=model.device)
                (norms,) = model.sensitivity(batch, label).cpu().numpy()
                shares = norms / max(norms.sum(), 1e-12)
                facts[index] |= {"influence": shares.tolist(), "picture": str(out / files[index])}
                clip = data.clips[index].clip
                draw_clip(staging / files[index], model, clip, batch, facts[index], simulated)
                report(done)
            if matrices:
                draw_jacobians(staging / JACOBIANS_FILE, matrices, model.info.labels)
            page = _page(title, facts, wrong, asked, files, bool(matrices))
            write_text(staging / PAGE_FILE, page)

    return {
        "clips": [facts[index] for index in asked],
        "mistakes": [facts[index] for index in wrong],
        "wrong": len(wrong),
        "scored": len(data),
        "sparsity": {name: sparsity(matrix) for name, matrix in matrices.items()},
        "reconstruction_r2": reconstruction_r2(model, sample),
        "page": str(out / PAGE_FILE),
        "warnings": held_out.warnings,
        "simulated": bool(simulated),
    }


def _sample(clips: Sequence[ReadyClip]) -> np.ndarray:
    """Choose clips from all over the split. A transition needs more than a key frame."""
    indices = [index for index, ready in enumerate(clips) if not ready.clip.key_frame_only]
    indices = indices or list(range(len(clips)))
    return np.array(indices[:: 1 + len(indices) // JACOBIAN_CLIPS])


def _page(
    title: str,
    facts: dict[int, dict[str, Any]],
    wrong: Sequence[int],
    asked: Sequence[int],
    files: dict[int, str],
    has_jacobians: bool,
) -> str:
    def picture(index: int) -> str:
        words = escape("{clip}: true {label}, predicted {predicted}".format(**facts[index]))
        return f'<p><img id="clip{index}" src="{quote(files[index])}" alt="{words}"></p>'

    rows = ["<tr><th>clip<th>true label<th>predicted<th>confidence"]
    for index in wrong:
        name, label, answer = (escape(facts[index][key]) for key in ("clip", "label", "predicted"))
        link = f'<a href="#clip{index}">{name}</a>' if index in files else name
        confidence = facts[index]["confidence"]
        rows.append(f"<tr><td>{link}<td>{label}<td>{answer}<td>{confidence:.0%}")

    parts = []
    if wrong:
        parts += ["<p>The most confident mistakes come first.</p>"]
        parts += [picture(index) for index in wrong if index in files]
    if others := [index for index in asked if index not in wrong]:
        parts += ["<h2>Clips that are right</h2>", *map(picture, others)]
    if has_jacobians:
        parts += ["<h2>The Jacobians</h2>", f'<p><img src="{JACOBIANS_FILE}" alt="heat maps"></p>']
    if wrong:
        parts += ["<h2>Every mistake</h2>", "<table>", *rows, "</table>"]
    return PAGE.format(title=escape(title), body="\n".join(parts))
