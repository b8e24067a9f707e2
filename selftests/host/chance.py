# SPDX-License-Identifier: GPL-2.0
from lib.chance import MODELS, measure
from lib.ktap import test


@test()
def a_million_decisions_are_within_sampling_error():
    for trigger in MODELS:
        fired, expected, deviation, _ = measure(trigger)
        assert abs(fired - expected) < 3 * deviation, (trigger, fired, expected, deviation)
    assert abs(measure('gemodel 1% 25%')[3] - 1 / 0.25) < 0.11
