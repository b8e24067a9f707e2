# SPDX-License-Identifier: GPL-2.0
"""How often prob and gemodel fire in a million decisions."""

from lib.chance import MODELS, measure


def main():
    print(f'{"TRIGGER":26}{"FIRED":>8}{"EXPECTED":>10}{"DEVIATIONS OFF":>16}')
    for trigger in MODELS:
        fired, expected, deviation, _ = measure(trigger)
        print(f'{trigger:26}{fired:8}{expected:10.0f}{(fired - expected) / deviation:+16.1f}')
