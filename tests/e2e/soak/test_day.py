"""Simulate a day of random use of the real CLI, and compare the product with Copilot and the script after each action.

`DAY_SEEDS=7` or `DAY_SEEDS=1-50,99` selects the seeds. `DAY_CHECK=copilot` compares only Copilot with the script,
which checks the simulation itself. If the seed is a multiple of 3, the user answers, prompts and stops on the page.
"""

import os

import pytest

from tests.e2e.soak.simulation import DaySimulation
from tests.e2e.soak.steps import STEP_WEIGHTS, plan_steps

DEFAULT_SEEDS = "1-50"


def parse_seeds(text):
    """Return the numbers in `text`, such as "1-50,99"."""
    ranges = [[int(bound) for bound in part.split("-")] for part in text.split(",")]
    return [seed for bounds in ranges for seed in range(bounds[0], bounds[-1] + 1)]


def simulate_day(create_lab, seed, steps):
    """Run `steps` in a new terminal. On an error, report the actions so far and the screen."""
    day = DaySimulation(create_lab, seed, should_check_product=os.environ.get("DAY_CHECK") != "copilot")
    try:
        day.start_copilot()
        for number, step in enumerate(steps, 1):
            day.action_log.append(f"{number}. {step.__name__}")
            step(day)
    except Exception as error:
        error.add_note("\n".join([f"DAY_SEEDS={seed}, in {day.environment.home}", *day.action_log]))
        print(day.read_screen())
        raise


@pytest.mark.soak
@pytest.mark.parametrize("seed", parse_seeds(os.environ.get("DAY_SEEDS", DEFAULT_SEEDS)))
def test_product_agrees_with_copilot_through_a_random_day(require_tmux, create_lab, seed):
    simulate_day(create_lab, seed, plan_steps(seed))


def test_product_agrees_with_copilot_through_a_short_day(require_tmux, create_lab):
    """Run the simulation in `make test` too, so that a change which breaks it is noticed."""
    simulate_day(create_lab, 9, plan_steps(9)[:4])


def test_default_seeds_cover_every_step():
    assert {step for seed in parse_seeds(DEFAULT_SEEDS) for step in plan_steps(seed)} == set(STEP_WEIGHTS)
