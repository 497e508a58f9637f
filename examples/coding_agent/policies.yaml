policies:
  - name: Looking at the repository needs no approval
    tools: [run_command]
    # Whole commands are listed, since options such as `git diff --output` write files.
    when: >-
      commands(args.command).all(c, c in [
      ["git", "ls-files"], ["git", "status", "--short"], ["git", "diff"], ["git", "log", "--oneline"]])
    then: allow
  - name: A reviewer sees any other command
    tools: [run_command]
    then: ask
    approvers: [reviewers]
  - name: A reviewer sees the whole diff
    tools: [submit]
    then: ask
    approvers: [reviewers]
