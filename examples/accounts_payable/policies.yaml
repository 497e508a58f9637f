policies:
  - name: two-signatures
    tools: [transfer]
    when: args.amount > 10000
    then: ask
    approvers: [finance]
    quorum: 2
    self_approval: false
    editable: []
  - name: routine-invoices
    tools: [transfer]
    when: args.amount > 0
    then: allow
    limit: {sum: args.amount, max: 400000, window: 24h}
