"""``gar export``: a model as an ONNX graph from the actors' tensors to probabilities.

The graph takes those arguments of ``ClipClassifier`` that the model needs, for any number of clips,
steps and actors. An ONNX input has one type: ``visible`` is bool, and the others are float32.
"""

import json
import logging
import warnings
from collections.abc import Sequence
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
TOLERANCE = 1e-4  # the most that a probability from ONNX Runtime may differ from torch's


def export_onnx(
    model: Recogniser, out: Path, overwrite: bool = False, inputs: Sequence[Path] = ()
) -> dict[str, Any]:
    """Write the graph once ONNX Runtime agrees with torch. Return what ``--json`` prints."""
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

    import onnxruntime

    example = _example(classifier, actors.frames, actors.count)  # not the size that was traced
    session = onnxruntime.InferenceSession(serialised, providers=["CPUExecutionProvider"])
    (exported,) = session.run(None, {name: tensor.numpy() for name, tensor in example.items()})
    with torch.no_grad():
        difference = float(np.abs(exported - classifier(**example).numpy()).max())
    if not difference <= TOLERANCE:
        cause = f"ONNX Runtime's probabilities differ from torch's by {difference:.2g}"
        raise bad_input(head, cause, "Check that nothing in it is random in evaluation mode.")

    with outputs.replacing(whole=False) as staging, atomic_write(staging / out.name) as partial:
        partial.write_bytes(serialised)
    return {"inputs": classifier.input_names, **facts, "largest_difference": difference}


def missing_for_export() -> str | None:
    """Name the first thing that exporting needs and that this Python lacks."""
    # An older exporter lacks options that are used here. Torch's string compares as versions do.
    if torch.__version__ < "2.9":
        return f"torch 2.9 or later, and this is {torch.__version__}"
    for package in ("onnx", "onnxscript", "onnxruntime"):
        if find_spec(package) is None:
            return f"{package}, which is not installed"
    return None


def _trace(classifier: ClipClassifier) -> Any:
    """Return the ONNX model, whose numbers of clips, steps and actors are free."""
    settings = classifier.model.info.actors
    example = _example(classifier, settings.frames + 2, settings.count + 3)
    per_actor = {0: "clips", 1: "steps", 2: "actors"}
    others = {"aspect": {0: "clips"}, "ball": {0: "clips"}, "scene": {0: "clips", 1: "steps"}}

    # A user cannot act on the exporter's remarks about its own workings.
    disabled_before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                classifier,
                kwargs=example,
                input_names=list(example),
                output_names=["probabilities"],
                dynamic_shapes={name: others.get(name, per_actor) for name in example},
                opset_version=18,
                dynamo=True,
                verbose=False,
            )
    finally:
        logging.disable(disabled_before)
    assert program is not None
    graph = program.model_proto

    # Each node comes with its Python stack trace, which would give away the user's folders.
    for node in graph.graph.node:
        node.ClearField("metadata_props")
    return graph


def _example(classifier: ClipClassifier, steps: int, actors: int) -> dict[str, Tensor]:
    """Return random inputs, in which a fifth of the actors are missing."""
    clips = 2  # the exporter takes a dimension of size one to be fixed
    generator = torch.Generator().manual_seed(0)
    shape = (clips, steps, actors)
    appearance_size = classifier.model.describer.appearance_size
    corners = torch.rand(*shape, 2, 2, generator=generator).sort(dim=-2).values
    inputs = {
        "visible": torch.rand(shape, generator=generator) > 0.2,
        "boxes": corners.flatten(-2),
        "aspect": torch.full((clips,), 16 / 9),
        "appearance": torch.rand(*shape, appearance_size, generator=generator),
    }
    inputs["scene"] = inputs["appearance"].mean(2)
    ball = classifier.model.info.actors.ball
    if ball is not None:
        path = torch.rand(clips, ball.frames, 2, generator=generator)
        is_hidden = torch.rand(clips, ball.frames, 1, generator=generator) < 0.2
        inputs["ball"] = path.masked_fill(is_hidden, torch.nan)
    return {name: inputs[name] for name in classifier.input_names}
