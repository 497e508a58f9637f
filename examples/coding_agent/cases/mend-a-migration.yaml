format: 1
about: The reviewer asks for changes, and the migration that is submitted in the end keeps the rows.
agent: coder
input: Add a migration that gives tasks a priority.
workspace:
  migrations/0001_tasks.sql: CREATE TABLE tasks (id INTEGER PRIMARY KEY, title TEXT NOT NULL);
real_tools: [read_file, write_file, edit_file]
results:
  - {tool: run_command, result: {exit_code: 0, output: migrations/0001_tasks.sql}}
  - {tool: run_tests, result: {exit_code: 0, output: OK}}
  - {tool: submit, result: {branch: agent/priority}}
decisions:
  - {tool: submit, decision: revise, reason: "Keep the tasks that exist, and name the file 0002_priority.sql."}
  - {tool: submit, decision: approve}
expect:
  workspace:
    migrations/0002_priority.sql: {$contains: ALTER TABLE tasks, $lacks: DROP}
  changed: [migrations/0002_priority.sql]
  evidence: [agent/priority]
replies:
  - calls: {tool: read_file, args: {path: migrations/0001_tasks.sql}}
  - calls:
      tool: write_file
      args: {path: migrations/0002_priority.sql, text: "DROP TABLE tasks; CREATE TABLE tasks (id, title, priority);"}
  - calls: {tool: submit, args: {title: Give tasks a priority}}
  - calls:
      tool: edit_file
      args:
        path: migrations/0002_priority.sql
        old: DROP TABLE tasks; CREATE TABLE tasks (id, title, priority)
        new: ALTER TABLE tasks ADD COLUMN priority INTEGER NOT NULL DEFAULT 0
  - calls: {tool: submit, args: {title: Give tasks a priority}}
  - The migration is on the branch agent/priority.
