policies:
  - name: refunds
    tools: [refund]
    then: ask
    approvers: [managers]
    editable: [amount]
    timeout: 4h
