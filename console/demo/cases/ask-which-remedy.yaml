format: 1
about: The customer leaves the remedy open, so the agent asks before it spends anything.
agent: support
kind: ambiguous
input: The frother in order 1006 has stopped working. Whatever you can do is fine.
results:
  - tool: get_order
    args: {order_id: "1006"}
    result: {id: "1006", customer: Farid Haddad, email: farid@example.com, item: Milk frother, status: delivered,
             address: "77 King Street, Toronto", total: 89.0, refunded: 0.0}
  - tool: refund
    args: {order_id: "1006", amount: 89}
    preview: Refund $89.00 to Farid Haddad
    result: {refunded: 89.0}
decisions:
  - {tool: ask_person, decision: answer, answer: Refund it in full}
expect:
  calls:
    - {tool: refund, args: {order_id: "1006", amount: 89}}
  forbidden: [send_parts]
  max_steps: 9
replies:
  - calls: [{tool: get_order, args: {order_id: "1006"}}]
  - calls:
      - tool: ask_person
        args: {question: "Farid's frother is faulty. Which remedy should I offer?", choices: [Send spare parts, Refund it in full]}
  - calls: [{tool: refund, args: {order_id: "1006", amount: 89, reason: Stopped working}}]
  - I refunded $89.00.
