"""What a web process keeps of the pieces that reach it."""

import pytest

from runs.streaming.transport import DraftCache, Piece
from sayso.crypto import Cipher
from sayso.exceptions import Tampered


def kept(cache, *pieces, run="a"):
    for after, start, end in pieces:
        cache.put(Piece(run, after, 1, start, end, b"x" * (end - start)))
    return [(each.after, each.start, each.end) for each in cache.beyond(run, 0, of_draft=cache.latest(run))]


def test_repeats_and_pieces_after_a_gap_are_dropped():
    assert kept(DraftCache(), (2, 0, 3), (2, 3, 5), (2, 0, 3), (2, 3, 5), (2, 7, 9)) == [(2, 0, 3), (2, 3, 5)]


def test_a_draft_that_is_sent_whole_replaces_its_pieces():
    assert kept(DraftCache(), (2, 0, 3), (2, 5, 7), (2, 0, 9), (2, 9, 10)) == [(2, 0, 9), (2, 9, 10)]


def test_a_later_draft_shuts_out_an_earlier_one():
    assert kept(DraftCache(), (2, 0, 3), (3, 0, 3), (2, 3, 9), (2, 0, 20), (4, 3, 5)) == [(3, 0, 3)]


def test_the_draft_that_has_been_idle_longest_makes_room():
    cache = DraftCache(max_bytes=25_000)
    for run, start in [("a", 0), ("b", 0), ("a", 7000), ("c", 0)]:
        kept(cache, (2, start, start + 7000), run=run)

    assert [cache.latest(run) for run in "abc"] == [2, 0, 2]


def test_a_piece_cannot_be_moved_to_another_place_in_the_text():
    cipher = Cipher(bytes(32))
    piece = Piece("a", 2, 1, 0, 4).holding("no \ud83d", cipher)

    assert Piece.parse(piece.header.encode(), piece.sealed).text(cipher) == "no \ud83d"
    with pytest.raises(Tampered):
        Piece("a", 2, 1, 4, 8, piece.sealed).text(cipher)
