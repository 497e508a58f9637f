"""A travel desk whose bookings can be undone. It keeps a ledger of all that reaches it."""

from dataclasses import dataclass

from runs.control import undoing
from sayso import ToolCall, ToolError, tool, workflow


@dataclass
class Booking:
    id: str


class Desk:
    def __init__(self, **options):
        self.booked, self.cancelled, self.mailed, self.calls = [], [], [], []
        self.fails = {}
        """What cancelling a seat raises, once."""

        @tool(**options)
        def book(seat: str, card: str = "") -> Booking:
            if seat == "taken":
                raise ToolError("That seat is taken.")
            self.booked.append(seat)
            return Booking(f"B{len(self.booked)}")

        @book.preview
        def _(seat):
            return f"Book seat {seat}"

        @book.undo
        def _(seat, result, call: ToolCall):
            """Cancels the booking, and frees the seat."""
            if error := self.fails.pop(seat, None):
                raise error
            self.cancelled.append((seat, result))
            self.calls.append(call)

        @tool
        def mail(to: str):
            self.mailed.append(to)

        @workflow
        def trip(ctx, seats):
            for seat in seats:
                ctx.call(mail, to=seat) if "@" in seat else ctx.call(book, seat=seat, card="4111-2222")

        @workflow
        def saga(ctx, seats):
            try:
                for seat in seats:
                    ctx.call(mail, to=seat) if "@" in seat else ctx.call(book, seat=seat)
            except ToolError:
                return ctx.undo()

        self.book, self.mail, self.trip, self.saga = book, mail, trip, saga

    @property
    def freed(self):
        return [seat for seat, _ in self.cancelled]


def undo(engine, run, steps=None, by="opal"):
    """Ask for an undo as an operator, and work until nothing is due."""
    return engine.work(undoing.undo(getattr(engine.cast, by), run.id, steps))
