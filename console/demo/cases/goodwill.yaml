format: 1
name: goodwill-refunds-and-apologises
agent: goodwill
input: {order_id: "1007"}
results:
  - tool: get_order
    result: {id: "1007", customer: Grace Kim, email: grace@example.com, item: Gooseneck kettle, status: delivered,
             address: "9 Pine Court, Seattle", total: 75.0, refunded: 0.0}
  - {tool: refund, preview: Refund $5.00 to Grace Kim, result: {refunded: 5.0}}
  - {tool: send_email, result: {sent_to: grace@example.com}}
expect:
  calls:
    - {tool: refund, args: {order_id: "1007", amount: 5}}
    - {tool: send_email, args: {to: grace@example.com, body: {$contains: [Grace Kim, $5]}}}
  output: Refunded $5 and sent the apology.
---
format: 1
name: goodwill-promises-nothing-after-a-rejection
agent: goodwill
input: {order_id: "1004"}
results:
  - tool: get_order
    result: {id: "1004", customer: Dev Patel, email: dev@example.com, item: Pour-over set, status: shipped,
             address: "31 Lake Road, Leeds", total: 64.0, refunded: 0.0}
decisions:
  - {tool: refund, decision: reject, reason: It arrived on time.}
expect:
  calls:
    - {tool: refund, succeeds: false}
  forbidden: [send_email]
  output: {$contains: It arrived on time.}
