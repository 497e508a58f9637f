policies:
  - name: reminders
    tools: [send_reminder]
    then: ask
    approvers: [finance]
    editable: [body]
    bulk: true
    timeout: 4d   # Friday's reminders can still be reviewed on Monday.
  - name: bookkeeping
    tools: [take_overdue_invoices, close_or_escalate]
    then: allow
