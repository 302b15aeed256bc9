"""The time estimate before training, and the remaining time during it."""

import json

import numpy as np
import pytest
import torch

from fiadd import Encoder
from fiadd.cli import console
from fiadd.models.cost import estimate_training_seconds
from fiadd.models.presets import get_preset_config


def test_log_lines_show_the_remaining_time(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(console.time, "monotonic", lambda: now)
    with console.report_progress("Training", 100) as advance:
        for seconds, increment in [(60, 25), (1, 1), (119, 49), (60, 25)]:
            now += seconds
            advance(increment)
    assert capsys.readouterr().err.splitlines() == [
        "Training: 0 of 100",
        "Training: 25 of 100, about 3 min remaining",
        "Training: 75 of 100, about 60 s remaining",
        "Training: 100 of 100",
    ]


@pytest.mark.usefixtures("float32")
def test_estimate_counts_layers_epochs_and_threads(make_encoder, monkeypatch):
    config_path = make_encoder() / "config.json"
    sizes = {"hidden_size": 768, "num_hidden_layers": 12}
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | sizes))

    def estimate_seconds(preset, thread_count=2, class_period=2, train_mask=None, **overrides):
        monkeypatch.setattr(torch, "get_num_threads", lambda: thread_count)
        config, texts = get_preset_config(preset, overrides), ["x" * 100] * 5000
        labels = (np.arange(5000) % class_period == 0).astype(int)
        return estimate_training_seconds(
            config, Encoder(config_path.parent), texts, labels, train_mask
        )

    pass_seconds = estimate_seconds("frozen") / 12
    assert estimate_seconds("frozen", 8) == pytest.approx(3 * pass_seconds)
    # 3 more passes for each of 4 layers in 2 epochs, over 7/8 of the posts.
    assert estimate_seconds("tuned", rank=None) == pytest.approx((12 + 21) * pass_seconds)
    assert estimate_seconds("tuned") == pytest.approx((12 + 15.4) * pass_seconds)
    split_seconds = estimate_seconds("tuned", train_mask=np.arange(5000) < 2500, rank=None)
    assert split_seconds == pytest.approx((12 + 12) * pass_seconds)
    # An epoch has the rare class's 10% of the posts, and twice as many of the others.
    undersampled_seconds = estimate_seconds("tuned", class_period=10, rank=None)
    assert undersampled_seconds == pytest.approx((12 + 21 * 0.3) * pass_seconds)
