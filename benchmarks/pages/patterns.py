"""A real run with other timings and usage, summed up and counted once so that it can be copied many times."""

from dataclasses import replace
from datetime import timedelta

from approvals.models import Decision
from evaluation.models import RunScore
from runs.digests import Digest
from runs.journal import Journal, Type
from runs.journal.summary import summarise
from runs.models import PublishedTool, Run, SearchTerm
from runs.models.stats import Progress
from runs.stats.counting import RunCount, _activity
from sayso import codec


class Pattern:
    """It begins within `hour`. Its copies lie whole hours earlier, so what it adds to an hour's figures holds too."""

    def __init__(self, original, hour, chance):
        began = hour + timedelta(seconds=chance.uniform(0, 3600))
        self.records = list(_varied(Journal(original).read(), began, chance))
        self.run = run = Run(id=original.id, agent=original.agent, created_at=began, updated_at=began)
        for record in self.records:
            summarise(run, record, record.at)
        run.undigested, run.digested_seq = False, 0
        progress = Progress(run_id=run.id)
        self.count = RunCount(
            Digest(run, self.records), progress, {*PublishedTool.objects.values_list("name", flat=True)}
        )
        run.digested_seq = run.indexed_seq = run.head_seq
        self.terms = list(SearchTerm.objects.filter(run=original, seq__gt=1).values_list("approval", "digest", "seq"))
        """Its rows in the search index, but for those of its first event, which differs in each copy."""
        self.approvals, decisions = list(original.approvals.all()), Decision.objects.filter(approval__run=original)
        self.rows = [progress, *_activity(self.count), *RunScore.objects.filter(run=original), *self.approvals]
        """Its rows in the other tables."""
        for approval in self.approvals:
            own = [record for record in self.records if record.approval == approval.id]
            later = own[0].at - approval.created_at
            approval.created_at, approval.closed_at = own[0].at, approval.closed_at and own[-1].at
            approval.expires_at, approval.urgent_at = approval.expires_at + later, approval.urgent_at + later
        for decision in decisions:
            decision.at = self.records[decision.seq - 1].at
            self.rows.append(decision)
        own_words = [run.id, "c-any", *(approval.id for approval in self.approvals)]
        self.stored = [
            None if any(word in repr(record.data) for word in own_words) else codec.encode(record.data)
            for record in self.records
        ]
        """The data of each event that is the same in every copy."""


def _varied(records, moment, chance):
    for record in records:
        changes = {}
        if record.type is Type.DECIDED:
            moment += timedelta(seconds=min(3000, chance.lognormvariate(5.5, 1)))
        elif record.type is not Type.CREATED:
            took = round(chance.lognormvariate(6.8 if record.type is Type.REPLIED else 4.5 if record.step else 3, 0.7))
            moment += timedelta(milliseconds=took)
            changes |= {"duration_ms": took} if record.duration_ms is not None else {}
        if record.input_tokens is not None:
            asked, said = chance.randrange(600, 3000), chance.randrange(40, 400)
            changes |= {"input_tokens": asked, "output_tokens": said, "cost_micros": asked * 2 + said * 8}
        yield replace(record, at=moment, **changes)
