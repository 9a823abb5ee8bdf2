"""Decoding on a device, which must not disturb the work that is queued there."""

import io
from types import SimpleNamespace

import pytest
import torch
from PIL import Image

from gar.video.jpeg import decode_jpegs, has_decoder

pytestmark = pytest.mark.skipif(not has_decoder(), reason="this torchvision has no decoder")


def grey_jpeg(height, width):
    file = io.BytesIO()
    Image.new("RGB", (width, height), (128, 128, 128)).save(file, "JPEG")
    return torch.frombuffer(bytearray(file.getvalue()), dtype=torch.uint8)


def test_cudas_stream_is_drained_before_the_decoder_writes(monkeypatch):
    calls = []
    stream = SimpleNamespace(synchronize=lambda: calls.append("drain"))
    zeros = torch.zeros

    def decode(*_):
        calls.append("decode")
        return [zeros(3, 8, 8, dtype=torch.uint8)]

    monkeypatch.setattr("torch.cuda.current_stream", lambda device: stream)
    monkeypatch.setattr("torchvision.io.decode_jpeg", decode)
    monkeypatch.setattr("torch.zeros", lambda *shape, dtype, device: zeros(*shape, dtype=dtype))
    decode_jpegs([grey_jpeg(8, 8)], (8, 8), torch.device("cuda"))
    assert calls == ["drain", "decode"]


@pytest.mark.gpu
def test_a_queued_kernel_keeps_its_memory():
    files = [grey_jpeg(720, 1280)] * 4
    for _ in range(50):
        blocks = [torch.ones(3, 720, 1280, dtype=torch.uint8, device="cuda") for _ in range(8)]
        torch.cuda._sleep(20_000_000)
        largest = [block.max() for block in blocks]
        del blocks
        decode_jpegs(files, (720, 1280), torch.device("cuda"))
        assert torch.stack(largest).max() == 1
