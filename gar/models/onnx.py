"""``gar export``: a model as an ONNX graph from the actors' tensors to probabilities.

The graph takes those arguments of ``ClipClassifier`` that the model needs, for any number of clips,
steps and actors. An ONNX input has one type: ``visible`` is bool, and the others are float32.
"""

import json
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gar.core.devices import announce_device
from gar.core.errors import OTHER_OUT, bad_input, first_line
from gar.core.files import atomic_write
from gar.core.outputs import Origin, OutputFolder
from gar.models.recogniser import ClipClassifier, Recogniser

FORMAT = "gar-onnx"
VERSION = 1
OUTPUT = "probabilities"
OPSET = 18

OLDEST_TORCH = "2.9"
"""The rest of gar runs on an older torch, whose exporter lacks options that are needed here."""

TOLERANCE = 1e-4
"""The most that a probability from ONNX Runtime may differ from torch's."""

EXAMPLE_CLIPS = 2
"""The exporter takes a dimension of size one to be fixed, so the example is larger."""

HIDDEN_SHARE = 0.2
"""The share of the example's actors who are missing."""


def _example_inputs(classifier: ClipClassifier, steps: int, actors: int) -> dict[str, Tensor]:
    generator = torch.Generator().manual_seed(0)
    shape = (EXAMPLE_CLIPS, steps, actors)
    appearance_size = classifier.model.describer.appearance_size
    corners = torch.rand(*shape, 2, 2, generator=generator).sort(dim=-2).values
    inputs = {
        "visible": torch.rand(shape, generator=generator) > HIDDEN_SHARE,
        "boxes": corners.flatten(-2),
        "aspect": torch.full((EXAMPLE_CLIPS,), 16 / 9),
        "appearance": torch.rand(*shape, appearance_size, generator=generator),
    }
    inputs["scene"] = inputs["appearance"].mean(2)
    ball = classifier.model.info.actors.ball
    if ball is not None:
        path = torch.rand(EXAMPLE_CLIPS, ball.frames, 2, generator=generator)
        is_hidden = torch.rand(EXAMPLE_CLIPS, ball.frames, 1, generator=generator) < HIDDEN_SHARE
        inputs["ball"] = path.masked_fill(is_hidden, torch.nan)
    return {name: inputs[name] for name in classifier.input_names}


def _dynamic_shapes(names: list[str]) -> dict[str, dict[int, str]]:
    per_clip = {0: "clips"}
    per_actor = {0: "clips", 1: "steps", 2: "actors"}
    others = {"aspect": per_clip, "ball": per_clip, "scene": {0: "clips", 1: "steps"}}
    return {name: others.get(name, per_actor) for name in names}


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Hide the exporter's remarks about its own workings, on which a user cannot act."""
    disabled_before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled_before)


def _trace(classifier: ClipClassifier) -> Any:
    """Return the ONNX model, whose numbers of clips, steps and actors are free."""
    settings = classifier.model.info.actors
    example = _example_inputs(classifier, settings.frames + 2, settings.count + 3)
    with _quiet_exporter():
        program = torch.onnx.export(
            classifier,
            kwargs=example,
            input_names=list(example),
            output_names=[OUTPUT],
            dynamic_shapes=_dynamic_shapes(list(example)),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    exported = program.model_proto

    # Each node comes with its Python stack trace, which would give away the user's folders.
    for node in exported.graph.node:
        node.ClearField("metadata_props")
    return exported


@torch.no_grad()
def _largest_difference(graph: bytes, classifier: ClipClassifier) -> float:
    """Compare ONNX Runtime with torch, on clips of another size than the traced one."""
    import onnxruntime

    settings = classifier.model.info.actors
    inputs = _example_inputs(classifier, settings.frames, settings.count)
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    arrays = {name: tensor.numpy() for name, tensor in inputs.items()}
    (exported,) = session.run([OUTPUT], arrays)
    expected = classifier(**inputs).numpy()
    return float(np.abs(exported - expected).max())


def missing_for_export() -> str | None:
    """Name the first thing that exporting needs and that this Python lacks."""
    if torch.__version__ < OLDEST_TORCH:  # torch's own class compares as versions do
        return f"torch {OLDEST_TORCH} or later, and this is {torch.__version__}"
    for package in ("onnx", "onnxscript", "onnxruntime"):
        if find_spec(package) is None:
            return f"{package}, which is not installed"
    return None


def export_onnx(
    model: Recogniser, out: Path, overwrite: bool = False, inputs: Sequence[Path] = ()
) -> dict[str, Any]:
    """Write the graph to ``out``, once ONNX Runtime has been seen to agree with torch.

    Returns:
        The graph's ``inputs``, its ``labels``, its ``step_seconds``, and the ``largest_difference``
        from torch. A graph with a ``ball`` input also has that input's times, as ``ball_seconds``.
    """
    if out.suffix.lower() != ".onnx":
        raise bad_input(out, "this is not the name of an ONNX file", "End the name with .onnx.")
    outputs = OutputFolder(out.parent, Origin(command="export"), [out.name], inputs)
    outputs.check(overwrite=True)
    if out.exists() and not overwrite:
        raise bad_input(out, "this file exists", OTHER_OUT)
    missing = missing_for_export()
    if missing:
        fix = "Install gar with its onnx extra: pip install '.[onnx]'."
        raise bad_input(out, f"exporting needs {missing}", fix)

    announce_device("cpu", model.device, model=torch.float32)
    classifier = ClipClassifier(model).eval()
    head = f"head '{model.info.model.head.kind}'"
    try:
        graph = _trace(classifier)
    except torch.onnx.OnnxExporterError as error:
        cause = f"torch cannot export it ({first_line(error.__cause__ or error)})"
        raise bad_input(head, cause, "Use only operations that torch.export can trace.") from error

    actors = model.info.actors
    facts = {"labels": model.info.labels, "step_seconds": actors.step_seconds}
    if actors.ball is not None:
        facts["ball_seconds"] = actors.ball.offset_seconds.tolist()
    for key, value in {"format": FORMAT, "version": VERSION, **facts}.items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    serialised = graph.SerializeToString()

    difference = _largest_difference(serialised, classifier)
    if not difference <= TOLERANCE:
        cause = f"ONNX Runtime's probabilities differ from torch's by {difference:.2g}"
        raise bad_input(head, cause, "Check that nothing in it is random in evaluation mode.")
    with outputs.replacing(whole=False) as staging, atomic_write(staging / out.name) as partial:
        partial.write_bytes(serialised)
    return {"inputs": classifier.input_names, **facts, "largest_difference": difference}
