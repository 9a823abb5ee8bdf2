import pytest

from gar.video.jpeg import has_decoder


@pytest.mark.skipif(not has_decoder(), reason="this torchvision decodes no batches")
def test_both_ways_of_decoding_are_compared_with_a_plain_loader(gar, simulated):
    settings = ["--data", simulated, "--set=actors.backbone.size=[36,64]", "--json"]
    result = gar("speed", "loader", *settings).json["loader"]
    assert result["frames_a_clip"] == 5
    assert result["plain_cpu_seconds_a_clip"] > 0
    assert result["share_with_host_decoding"] > 0
    assert result["share_with_device_decoding"] > 0


def test_a_config_that_reads_no_frames_is_refused(gar, simulated):
    outcome = gar("speed", "loader", "--config", "volleyball-boxes", "--data", simulated)
    assert "needs a backbone on whole frames" in outcome.error
