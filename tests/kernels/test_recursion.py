"""Helpers that recur."""

import pytest
from kit import Tally

import ecsjobs as ecs
from ecsjobs import Write


def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def test_a_helper_calls_itself_whatever_it_was_first_given(world, run):
    @ecs.job
    def count(tally: Write[Tally]):
        tally.value = factorial(5) + factorial(tally.value + 3)

    run(count)
    assert world.resource(Tally).value == 126


def test_helpers_in_a_circle_are_refused(world):
    @ecs.job
    def count(tally: Write[Tally]):
        tally.value = is_even(tally.value)

    with pytest.raises(ecs.CompileError, match=r"`is_even` in a circle of helpers\n  test_recursion.py"):
        ecs.Schedule(count).run(world)
