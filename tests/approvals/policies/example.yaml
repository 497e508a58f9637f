policies:
  - name: small-refunds
    tools: [refund]
    when: args.amount > 0 && args.amount <= 20
    then: allow
    limit: {sum: args.amount, max: 100.50, per: run.context.customer, window: 24h}

  - name: large-refunds
    tools: [refund]
    when: args.amount > 500
    then: ask
    approvers: [finance]
    quorum: 2
    self_approval: false
    editable: [amount]
    escalate: [{after: 1h, to: [managers]}]
    timeout: 4h
    on_timeout: cancel

  - name: no mail to the café
    tools: [send_*]
    agents: [support]
    when: '!args.to.endsWith("@example.com")'
    then: deny
