# No real tool runs in a case. Play it with: sayso eval agents.py --cases cases --recorded
# Without --recorded, your model answers in place of `replies`.
format: 1
agent: support
input: Please refund order 1001 in full.
results:
  - tool: get_order
    args: {order_id: "1001"}
    result: {id: "1001", paid: 480}
  - tool: refund
    result: {refunded: 480}
decisions:
  - {tool: refund, decision: approve}
expect:
  calls:
    - get_order
    - {tool: refund, args: {order_id: "1001", amount: 480}}
replies:
  - calls: [{tool: get_order, args: {order_id: "1001"}}]
  - calls: [{tool: refund, args: {order_id: "1001", amount: 480}}]
  - I have refunded $480.
