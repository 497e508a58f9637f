"""The versions of an agent, each with what changed since the one before."""

from dataclasses import dataclass
from itertools import groupby, zip_longest

from approvals.policies.changes import marked_lines
from runs.hiding import redaction
from runs.models import AgentVersion, PublishedAgent

SHOWN = 20
_CONTEXT = 3


@dataclass(frozen=True)
class Version:
    made_of: AgentVersion
    before: AgentVersion | None

    @property
    def tools_added(self) -> list[str]:
        return sorted(set(self.made_of.tools) - set(self.before.tools)) if self.before else []

    @property
    def tools_removed(self) -> list[str]:
        return sorted(set(self.before.tools) - set(self.made_of.tools)) if self.before else []

    @property
    def has_new_models(self) -> bool:
        return bool(self.before and self.before.models_used != self.made_of.models_used)

    @property
    def diff(self) -> list[tuple[str, str]]:
        """Empty if its text is the same. A long stretch that did not change is given as a count of its lines."""
        if not self.before or self.before.text == self.made_of.text:
            return []
        lines = []
        marked = marked_lines(self.before.text.split("\n"), self.made_of.text.split("\n"))
        for mark, group in groupby(marked, key=lambda line: line[0]):
            stretch = list(group)
            if mark == " " and (between := len(stretch) - 2 * _CONTEXT) > 1:
                stretch[_CONTEXT:-_CONTEXT] = [("⋯", f"{between:,} lines are the same")]
            lines += stretch
        return lines


def versions_of(agent: PublishedAgent) -> list[Version]:
    """The latest few, the newest first."""
    rows = list(AgentVersion.objects.filter(agent=agent.name).order_by("-id")[: SHOWN + 1])
    patterns = redaction.patterns()
    for row in rows:
        row.text = redaction.scrub(row.text, patterns)
    return [Version(row, before) for row, before in zip_longest(rows, rows[1:]) if row][:SHOWN]
