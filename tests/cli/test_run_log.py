"""A run's metrics.jsonl and event file, read as Python users read them."""

import json

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_tensorboard_reads_the_values_of_metrics_jsonl(trained_run):
    expected = {}
    for line in (trained_run / "metrics.jsonl").read_text().splitlines():
        row = json.loads(line, parse_constant=pytest.fail)
        for name, value in row.items():
            if name not in ("kind", "step", "time") and value is not None:
                expected.setdefault(f"{row['kind']}/{name}", []).append((row["step"], pytest.approx(value)))
    assert {"train/loss", "val/AP50"} <= set(expected)

    events = EventAccumulator(str(trained_run)).Reload()
    read = {tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
    assert read == expected
