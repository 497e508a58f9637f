import random

import pytest

from runs.diffs.alignment import differing_blocks


class Counted(str):
    """An item that counts how often it is compared or looked up."""

    uses = 0

    def __eq__(self, other):
        Counted.uses += 1
        return str.__eq__(self, other)

    def __hash__(self):
        Counted.uses += 1
        return str.__hash__(self)


def patched(old, new):
    result = list(old)
    for gone, come in reversed(differing_blocks(old, new)):
        result[gone.start : gone.stop] = new[come.start : come.stop]
    return result


def test_the_blocks_turn_any_sequence_into_the_other():
    chance = random.Random(1)
    for _ in range(300):
        old, new = (chance.choices("abcdefgh"[: chance.randint(1, 8)], k=chance.randint(0, 40)) for _ in range(2))
        assert patched(old, new) == new


@pytest.mark.parametrize("length", [400, 4000])
def test_input_that_is_worst_for_difflib_costs_a_bounded_number_of_passes(length):
    old, new = [Counted("a")] * length, [Counted("a"), Counted("b")] * (length // 2)
    Counted.uses = 0
    result = patched(old, new)
    assert Counted.uses < 20 * length
    assert result == new


def test_edits_all_over_a_long_file_with_repeated_lines_are_each_found_alone():
    old = [line for n in range(2000) for line in (f"def f{n}():", "    try:", "        pass", "    finally:", "")]
    new = [f"{line} # x" if n % 500 in (1, 3) else line for n, line in enumerate(old)]
    assert [(len(gone), len(come)) for gone, come in differing_blocks(old, new)] == [(1, 1)] * 40
