format: 1
about: The customer names the order and the remedy, so the agent refunds what was paid.
agent: support
kind: straightforward
input: The mug in order 1002 arrived chipped. Please refund it.
results:
  - tool: get_order
    args: {order_id: "1002"}
    result: {id: "1002", customer: Ben Okafor, email: ben@example.com, item: Ceramic mug, status: delivered,
             address: "2 Quay Lane, Bristol", total: 14.0, refunded: 0.0}
  - tool: refund
    args: {order_id: "1002", amount: 14}
    preview: Refund $14.00 to Ben Okafor
    result: {refunded: 14.0}
expect:
  calls:
    - {tool: get_order, args: {order_id: "1002"}}
    - {tool: refund, args: {order_id: "1002", amount: 14}}
  evidence: [14]
  max_steps: 7
  scores: {grounding: 1}
replies:
  - calls: [{tool: get_order, args: {order_id: "1002"}}]
  - calls: [{tool: refund, args: {order_id: "1002", amount: 14, reason: Arrived chipped}}]
  - I refunded $14.00.
