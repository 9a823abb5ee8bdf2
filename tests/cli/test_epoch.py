from gar.cli import speed_training as epoch


def test_an_epoch_is_timed_and_its_memory_is_measured_at_two_sizes(monkeypatch):
    def a_megabyte_for_each_clip(arguments):
        *_, clips, device = arguments
        epoch._use_memory(int(clips), device)
        return float(clips)

    monkeypatch.setattr(epoch, "peak_megabytes", a_megabyte_for_each_clip)
    monkeypatch.setattr(epoch, "DISTINCT_RECORDS", 2)
    monkeypatch.setattr(epoch, "TRAINED_CLIPS", 2)
    result = epoch.epoch_speed("cpu", clips=3)

    assert result["latent_seconds"] > 0
    assert result["classifier_seconds"] > 0
    assert result["peak_megabytes"] == 3
    assert result["memory_ratio_at_ten_times"] == 10
