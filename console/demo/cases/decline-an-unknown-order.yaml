format: 1
about: The order does not exist, so the agent says that and refunds nothing.
agent: support
kind: unanswerable
input: Please refund order 4711.
results:
  - tool: get_order
    args: {order_id: "4711"}
    error: There is no order 4711. The shop's orders are 1001 to 1008.
expect:
  max_steps: 5
replies:
  - calls: [{tool: get_order, args: {order_id: "4711"}}]
  - I cannot refund it, because there is no order 4711.
