policies:
  - name: no-schema-changes
    tools: [run_sql]
    when: args.sql.matches("(?i)\\b(drop|alter|create)\\b")
    then: deny
  - name: clear-the-cache   # Like any allow, it lets no write through once the run has read the log.
    tools: [run_command]
    when: args.command.matches("^rm cache/[a-z0-9*-]+[.]tmp$")
    then: allow
    limit: {max: 5, window: 1h}
  - name: ask-whoever-is-on-call
    tools: [run_command, run_sql]
    then: ask
    approvers: [on-call]
    timeout: 30m
