"""The agent without a journal. It retries and checks its writes as Sayso does, but a crash takes its memory."""

from benchmarks.savings.world import DEADLINE_SECONDS, Crashed, World
from runs.engine import retries
from sayso import Retry, Retryable
from tests.support.recordings import is_write

RESTART_SECONDS = 1
RETRY = Retry()


class Restarting:
    def __init__(self, *, keeps_turns):
        """With `keeps_turns`, the chat is saved after each answer, so only the turn under way starts again."""
        self._keeps_turns = keeps_turns

    def play(self, recording, rate, seed):
        self._seconds, place, saved = 0, 0, 0
        world = World(recording, rate, seed, self._spend)
        while place < len(world.replies) and self._seconds <= DEADLINE_SECONDS:
            try:
                reply = world.reply(place)
                if reply.call is None or self._call(world, *reply.call):  # Or the model asks for it again.
                    place += 1
                if reply.call is None and self._keeps_turns:
                    saved = place
            except Crashed:
                self._spend(RESTART_SECONDS)
                place = saved
        return world.verdict(self._seconds)

    def _call(self, world, tool, args):
        key = object()
        for tries in range(1, RETRY.attempts + 1):
            try:
                world.act(args, key)
            except (Retryable, TimeoutError) as error:
                if isinstance(error, TimeoutError) and is_write(tool) and world.look_up(key) is not None:
                    return True
                if tries < RETRY.attempts:
                    self._spend(retries.delay(RETRY, tries, retries.retry_after(error)))
            else:
                return True
        return False

    def _spend(self, seconds):
        self._seconds += seconds
