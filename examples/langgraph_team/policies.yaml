policies:
  - name: small-refunds
    agents: [shop-support]
    tools: [refund]
    when: args.amount > 0 && args.amount <= 20
    then: allow
