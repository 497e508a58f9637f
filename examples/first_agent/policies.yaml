# The first match decides. With none, a read is allowed and anything else asks a person.
# Put this file in force with: sayso policy import policies.yaml
policies:
  - name: small-refunds
    tools: [refund]
    when: args.amount > 0 && args.amount <= 20
    then: allow
    limit: {sum: args.amount, max: 100, window: 24h}
