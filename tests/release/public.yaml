# What users can depend on. Nothing may leave this list. `python -m tests.release.surface` adds to it.
api DELETE /api/v1/absences/{user} answers 204: []
api DELETE /api/v1/absences/{user} takes: []
api DELETE /api/v1/grants/{id} answers 200: [calls, calls_used, conversation, expires_at, given_at, given_by, id,
  policy, released, revoked_by, run, same, state, tool, total, total_used]
api DELETE /api/v1/grants/{id} takes: []
api DELETE /api/v1/groups/{name}/members/{user} answers 200: [members, name]
api DELETE /api/v1/groups/{name}/members/{user} takes: []
api DELETE /api/v1/me/away answers 204: []
api DELETE /api/v1/me/away takes: []
api GET /api/v1/absences answers 200: [items, items.since, items.stand_in, items.time_zone, items.until, items.user,
  next]
api GET /api/v1/absences takes: [cursor, limit]
api GET /api/v1/actions/{id} answers 200: [approval, args, delayed_until, edited, effect, granted, id, messages_id,
  reason, result, revise, run, state, tool, url]
api GET /api/v1/actions/{id} takes: [until, wait]
api GET /api/v1/approvals answers 200: [items, items.agent, items.answer_schema, items.approvers, items.args, items.batch,
  items.bulk, items.confirm, items.created_at, items.decisions, items.decisions.answer, items.decisions.args, items.decisions.at,
  items.decisions.counts, items.decisions.decision, items.decisions.for_user, items.decisions.reason, items.decisions.signed,
  items.decisions.user, items.decisions.warnings, items.delay, items.expires_at, items.files, items.files.media_type,
  items.files.name, items.files.sha256, items.files.size, items.follows, items.grant, items.id, items.kind, items.later_messages,
  items.later_messages.at, items.later_messages.text, items.later_messages.user, items.notes, items.policy, items.policy_version,
  items.preview, items.preview.attachments, items.preview.basis, items.preview.changes, items.preview.code, items.preview.diff,
  items.preview.diff_left_out, items.preview.diff_notes, items.preview.error, items.preview.links, items.preview.summary,
  items.quorum, items.refused_answer, items.revise, items.run, items.state, items.step, items.superseded_by, items.tool,
  items.warning_ids, items.warnings, next]
api GET /api/v1/approvals takes: [agent, batch, cursor, kind, limit, q, run, state, tool]
api GET /api/v1/approvals/{id} answers 200: [agent, answer_schema, approvers, args, batch, bulk, confirm, created_at,
  decisions, decisions.answer, decisions.args, decisions.at, decisions.counts, decisions.decision, decisions.for_user,
  decisions.reason, decisions.signed, decisions.user, decisions.warnings, delay, expires_at, files, files.media_type,
  files.name, files.sha256, files.size, follows, grant, id, kind, later_messages, later_messages.at, later_messages.text,
  later_messages.user, notes, policy, policy_version, preview, preview.attachments, preview.basis, preview.changes,
  preview.code, preview.diff, preview.diff_left_out, preview.diff_notes, preview.error, preview.links, preview.summary,
  quorum, refused_answer, revise, run, state, step, superseded_by, tool, warning_ids, warnings]
api GET /api/v1/approvals/{id} takes: []
api GET /api/v1/approvals/{id}/files/{sha256} answers 200: []
api GET /api/v1/approvals/{id}/files/{sha256} takes: [size]
api GET /api/v1/audit/events answers 200: [items, items.actor, items.at, items.badges, items.details, items.notes,
  items.run, items.seq, items.text, items.title, items.type, next]
api GET /api/v1/audit/events takes: [agent, cursor, kind, person, since, tool, until]
api GET /api/v1/audit/policies answers 200: [policies, saved_at, saved_by, version]
api GET /api/v1/audit/policies takes: [version]
api GET /api/v1/audit/retention answers 200: []
api GET /api/v1/audit/retention takes: []
api GET /api/v1/audit/rights answers 200: [at, people, people.absence, people.absence.name, people.absence.stand_in,
  people.absence.until, people.covers, people.covers.name, people.covers.stand_in, people.covers.until, people.differs,
  people.groups, people.is_active, people.name, people.roles, people.tokens, people.tokens.agents, people.tokens.prefix,
  people.tokens.roles, people.tokens.team, teams]
api GET /api/v1/audit/rights takes: [until]
api GET /api/v1/audit/seal answers 200: [public_key, seal]
api GET /api/v1/audit/seal takes: []
api GET /api/v1/audit/verifications/{job_id} answers 200: [asked_by, began_at, ended_at, events, id, percent, problem_count,
  problems, runs, sealed_up_to, state, state=altered, state=intact, state=running, state=unfinished, state=waiting]
api GET /api/v1/audit/verifications/{job_id} takes: []
api GET /api/v1/delayed-calls answers 200: [items, items.agent, items.approval, items.args, items.may_stop, items.policy,
  items.run, items.step, items.summary, items.tool, items.until, next]
api GET /api/v1/delayed-calls takes: [cursor, limit, run]
api GET /api/v1/grants answers 200: [items, items.calls, items.calls_used, items.conversation, items.expires_at,
  items.given_at, items.given_by, items.id, items.policy, items.released, items.revoked_by, items.run, items.same,
  items.state, items.tool, items.total, items.total_used, next]
api GET /api/v1/grants takes: [cursor, in_force, limit, run]
api GET /api/v1/grants/{id} answers 200: [calls, calls_used, conversation, expires_at, given_at, given_by, id, policy,
  released, revoked_by, run, same, state, tool, total, total_used]
api GET /api/v1/grants/{id} takes: []
api GET /api/v1/groups answers 200: [items, items.members, items.name, next]
api GET /api/v1/groups takes: [cursor, limit]
api GET /api/v1/groups/{name} answers 200: [members, name]
api GET /api/v1/groups/{name} takes: []
api GET /api/v1/me/away answers 200: [since, stand_in, time_zone, until, user]
api GET /api/v1/me/away takes: []
api GET /api/v1/runs answers 200: [items, items.agent, items.continues, items.created_at, items.detail, items.files,
  items.files.media_type, items.files.name, items.files.sha256, items.files.size, items.flags, items.forked_from,
  items.id, items.labels, items.output, items.parent, items.reason, items.requester, items.state, items.undoes,
  items.updated_at, items.usage, items.usage.active_seconds, items.usage.cost, items.usage.input_tokens, items.usage.output_tokens,
  items.usage.steps, items.usage.tokens, items.usage.tool_calls, items.waiting_on, items.waiting_on.id, items.waiting_on.kind,
  items.waiting_on.until, next]
api GET /api/v1/runs takes: [agent, behaviour, calls_over, cursor, flag, forked_from, kind, label, limit, max_budgeted_steps,
  max_steps, min_budgeted_steps, min_steps, min_waiting_ms, min_working_ms, parent, q, requester, since, state,
  time, tool, until, version, waiting_on]
api GET /api/v1/runs/{id} answers 200: [agent, continues, created_at, detail, files, files.media_type, files.name,
  files.sha256, files.size, flags, forked_from, id, labels, output, parent, reason, requester, state, undoes, updated_at,
  usage, usage.active_seconds, usage.cost, usage.input_tokens, usage.output_tokens, usage.steps, usage.tokens, usage.tool_calls,
  waiting_on, waiting_on.id, waiting_on.kind, waiting_on.until]
api GET /api/v1/runs/{id} takes: [until, wait]
api GET /api/v1/runs/{id}/events answers 200: [items, items.actor, items.approval, items.at, items.data, items.seq,
  items.step, items.tool, items.type, next]
api GET /api/v1/runs/{id}/events takes: [cursor, limit]
api GET /api/v1/runs/{id}/files/{sha256} answers 200: []
api GET /api/v1/runs/{id}/files/{sha256} takes: [size]
api GET /api/v1/runs/{id}/steps answers 200: [items, items.args, items.attempts, items.child, items.error, items.kind,
  items.number, items.result, items.state, items.tool, next]
api GET /api/v1/runs/{id}/steps takes: [cursor, limit]
api GET /api/v1/runs/{id}/steps/{number}/changes answers 200: [items, items.after, items.after.kind, items.after.mode,
  items.after.note, items.after.size, items.after.text, items.before, items.before.kind, items.before.mode, items.before.note,
  items.before.size, items.before.text, items.path, next]
api GET /api/v1/runs/{id}/steps/{number}/changes takes: [cursor, limit]
api GET /api/v1/runs/{id}/steps/{number}/state answers 200: [approvals, budget, instructions, messages, model, plan,
  scratchpad, trimmed, version]
api GET /api/v1/runs/{id}/steps/{number}/state takes: []
api GET /api/v1/runs/{id}/stream answers 200: []
api GET /api/v1/runs/{id}/stream answers 204: []
api GET /api/v1/runs/{id}/stream takes: [Last-Event-ID, after]
api GET /api/v1/runs/{id}/workspace answers 200: [items, items.kind, items.mode, items.path, items.size, items.target,
  next]
api GET /api/v1/runs/{id}/workspace takes: [cursor, limit, path, step]
api GET /api/v1/runs/{id}/workspace/download answers 200: []
api GET /api/v1/runs/{id}/workspace/download takes: [path, step]
api GET /api/v1/schedules answers 200: [items, items.agent, items.catch_up, items.cron, items.id, items.next_at,
  items.overlap, items.paused, items.requester, items.tz, items.words, next]
api GET /api/v1/schedules takes: [agent, cursor, limit]
api GET /api/v1/schedules/{id}/ticks answers 200: [items, items.at, items.by, items.count, items.detail, items.outcome,
  items.run, items.until, next]
api GET /api/v1/schedules/{id}/ticks takes: [cursor, limit]
api POST /api/v1/actions answers 201: [approval, args, delayed_until, edited, effect, granted, id, messages_id,
  reason, result, revise, run, state, tool, url]
api POST /api/v1/actions takes: [agent, args, claim_key, context, description, effect, effect=idempotent, effect=read,
  effect=write, key, labels, message_changes, message_changes.messages, message_changes.messages.content, message_changes.messages.edit,
  message_changes.messages.parts, message_changes.messages.role, message_changes.since, messages, messages.content,
  messages.role, preview, preview.basis, preview.changes, preview.code, preview.diff, preview.links, preview.summary,
  reversible, schema, secret, thread, timeout, tool, untrusted]
api POST /api/v1/actions/{id}/claim answers 200: [approval, args, delayed_until, edited, effect, granted, id, messages_id,
  reason, result, revise, run, state, tool, url]
api POST /api/v1/actions/{id}/claim takes: [basis, claim_key, preview, preview.basis, preview.changes, preview.code,
  preview.diff, preview.links, preview.summary, timeout]
api POST /api/v1/actions/{id}/result answers 200: [approval, args, delayed_until, edited, effect, granted, id, messages_id,
  reason, result, revise, run, state, tool, url]
api POST /api/v1/actions/{id}/result takes: [claim_key, error, ok, result, unknown]
api POST /api/v1/actions/{id}/withdraw answers 200: [approval, args, delayed_until, edited, effect, granted, id,
  messages_id, reason, result, revise, run, state, tool, url]
api POST /api/v1/actions/{id}/withdraw takes: []
api POST /api/v1/agents/{name}/ag-ui answers 200: []
api POST /api/v1/agents/{name}/ag-ui takes: [context, context.description, context.value, forwardedProps, messages,
  parentRunId, protocolVersion, resume, resume.interruptId, resume.metadata, resume.payload, resume.status, resume.status=cancelled,
  resume.status=resolved, runId, state, threadId, tools, tools.description, tools.metadata, tools.name, tools.parameters]
api POST /api/v1/approvals/decisions answers 200: [items, items.approval, items.approval.agent, items.approval.answer_schema,
  items.approval.approvers, items.approval.args, items.approval.batch, items.approval.bulk, items.approval.confirm,
  items.approval.created_at, items.approval.decisions, items.approval.decisions.answer, items.approval.decisions.args,
  items.approval.decisions.at, items.approval.decisions.counts, items.approval.decisions.decision, items.approval.decisions.for_user,
  items.approval.decisions.reason, items.approval.decisions.signed, items.approval.decisions.user, items.approval.decisions.warnings,
  items.approval.delay, items.approval.expires_at, items.approval.files, items.approval.files.media_type, items.approval.files.name,
  items.approval.files.sha256, items.approval.files.size, items.approval.follows, items.approval.grant, items.approval.id,
  items.approval.kind, items.approval.later_messages, items.approval.later_messages.at, items.approval.later_messages.text,
  items.approval.later_messages.user, items.approval.notes, items.approval.policy, items.approval.policy_version,
  items.approval.preview, items.approval.preview.attachments, items.approval.preview.basis, items.approval.preview.changes,
  items.approval.preview.code, items.approval.preview.diff, items.approval.preview.diff_left_out, items.approval.preview.diff_notes,
  items.approval.preview.error, items.approval.preview.links, items.approval.preview.summary, items.approval.quorum,
  items.approval.refused_answer, items.approval.revise, items.approval.run, items.approval.state, items.approval.step,
  items.approval.superseded_by, items.approval.tool, items.approval.warning_ids, items.approval.warnings, items.detail,
  items.id, items.status]
api POST /api/v1/approvals/decisions takes: [decision, ids, reason, seen_warnings]
api POST /api/v1/approvals/{id}/comments answers 201: [at, text, user]
api POST /api/v1/approvals/{id}/comments takes: [text]
api POST /api/v1/approvals/{id}/decisions answers 200: [agent, answer_schema, approvers, args, batch, bulk, confirm,
  created_at, decisions, decisions.answer, decisions.args, decisions.at, decisions.counts, decisions.decision, decisions.for_user,
  decisions.reason, decisions.signed, decisions.user, decisions.warnings, delay, expires_at, files, files.media_type,
  files.name, files.sha256, files.size, follows, grant, id, kind, later_messages, later_messages.at, later_messages.text,
  later_messages.user, notes, policy, policy_version, preview, preview.attachments, preview.basis, preview.changes,
  preview.code, preview.diff, preview.diff_left_out, preview.diff_notes, preview.error, preview.links, preview.summary,
  quorum, refused_answer, revise, run, state, step, superseded_by, tool, warning_ids, warnings]
api POST /api/v1/approvals/{id}/decisions takes: [answer, args, decision, grant, grant.calls, grant.releases, grant.same,
  grant.seconds, grant.total, reason, result, seen_warnings]
api POST /api/v1/audit/exports answers 200: []
api POST /api/v1/audit/exports takes: [content, format, format=csv, format=jsonl, since, until]
api POST /api/v1/audit/verifications answers 202: [asked_by, began_at, ended_at, events, id, percent, problem_count,
  problems, runs, sealed_up_to, state, state=altered, state=intact, state=running, state=unfinished, state=waiting]
api POST /api/v1/audit/verifications takes: [seals]
api POST /api/v1/chat-tokens answers 201: [expires_at, token]
api POST /api/v1/chat-tokens takes: [agent, budget, budget.cost, budget.file_bytes, budget.tokens, budget.turns,
  context, continues, labels, seconds]
api POST /api/v1/runs answers 201: [agent, continues, created_at, detail, files, files.media_type, files.name, files.sha256,
  files.size, flags, forked_from, id, labels, output, parent, reason, requester, state, undoes, updated_at, usage,
  usage.active_seconds, usage.cost, usage.input_tokens, usage.output_tokens, usage.steps, usage.tokens, usage.tool_calls,
  waiting_on, waiting_on.id, waiting_on.kind, waiting_on.until]
api POST /api/v1/runs takes: [Idempotency-Key, agent, budget, context, continues, files, files.data, files.media_type,
  files.name, if_waiting, if_waiting=interrupt, if_waiting=queue, input, labels]
api POST /api/v1/runs/bulk answers 200: [items, items.detail, items.id, items.run, items.run.agent, items.run.continues,
  items.run.created_at, items.run.detail, items.run.files, items.run.files.media_type, items.run.files.name, items.run.files.sha256,
  items.run.files.size, items.run.flags, items.run.forked_from, items.run.id, items.run.labels, items.run.output,
  items.run.parent, items.run.reason, items.run.requester, items.run.state, items.run.undoes, items.run.updated_at,
  items.run.usage, items.run.usage.active_seconds, items.run.usage.cost, items.run.usage.input_tokens, items.run.usage.output_tokens,
  items.run.usage.steps, items.run.usage.tokens, items.run.usage.tool_calls, items.run.waiting_on, items.run.waiting_on.id,
  items.run.waiting_on.kind, items.run.waiting_on.until, items.status]
api POST /api/v1/runs/bulk takes: [action, action=cancel, action=pause, action=resume, afresh, ids]
api POST /api/v1/runs/{id}/cancel answers 200: [agent, continues, created_at, detail, files, files.media_type, files.name,
  files.sha256, files.size, flags, forked_from, id, labels, output, parent, reason, requester, state, undoes, updated_at,
  usage, usage.active_seconds, usage.cost, usage.input_tokens, usage.output_tokens, usage.steps, usage.tokens, usage.tool_calls,
  waiting_on, waiting_on.id, waiting_on.kind, waiting_on.until]
api POST /api/v1/runs/{id}/cancel takes: []
api POST /api/v1/runs/{id}/finish answers 200: [agent, continues, created_at, detail, files, files.media_type, files.name,
  files.sha256, files.size, flags, forked_from, id, labels, output, parent, reason, requester, state, undoes, updated_at,
  usage, usage.active_seconds, usage.cost, usage.input_tokens, usage.output_tokens, usage.steps, usage.tokens, usage.tool_calls,
  waiting_on, waiting_on.id, waiting_on.kind, waiting_on.until]
api POST /api/v1/runs/{id}/finish takes: [output]
api POST /api/v1/runs/{id}/fork answers 200: [agent, continues, created_at, detail, files, files.media_type, files.name,
  files.sha256, files.size, flags, forked_from, id, labels, output, parent, reason, requester, state, undoes, updated_at,
  usage, usage.active_seconds, usage.cost, usage.input_tokens, usage.output_tokens, usage.steps, usage.tokens, usage.tool_calls,
  waiting_on, waiting_on.id, waiting_on.kind, waiting_on.until]
api POST /api/v1/runs/{id}/fork takes: [Idempotency-Key, input, instructions, model, result, step]
api POST /api/v1/runs/{id}/pause answers 200: [agent, continues, created_at, detail, files, files.media_type, files.name,
  files.sha256, files.size, flags, forked_from, id, labels, output, parent, reason, requester, state, undoes, updated_at,
  usage, usage.active_seconds, usage.cost, usage.input_tokens, usage.output_tokens, usage.steps, usage.tokens, usage.tool_calls,
  waiting_on, waiting_on.id, waiting_on.kind, waiting_on.until]
api POST /api/v1/runs/{id}/pause takes: []
api POST /api/v1/runs/{id}/resume answers 200: [agent, continues, created_at, detail, files, files.media_type, files.name,
  files.sha256, files.size, flags, forked_from, id, labels, output, parent, reason, requester, state, undoes, updated_at,
  usage, usage.active_seconds, usage.cost, usage.input_tokens, usage.output_tokens, usage.steps, usage.tokens, usage.tool_calls,
  waiting_on, waiting_on.id, waiting_on.kind, waiting_on.until]
api POST /api/v1/runs/{id}/resume takes: [afresh, budget, note, result, step]
api POST /api/v1/runs/{id}/steps/{number}/stop answers 200: [run, step, tool]
api POST /api/v1/runs/{id}/steps/{number}/stop takes: [reason]
api POST /api/v1/runs/{id}/undo answers 201: [agent, continues, created_at, detail, files, files.media_type, files.name,
  files.sha256, files.size, flags, forked_from, id, labels, output, parent, reason, requester, state, undoes, updated_at,
  usage, usage.active_seconds, usage.cost, usage.input_tokens, usage.output_tokens, usage.steps, usage.tokens, usage.tool_calls,
  waiting_on, waiting_on.id, waiting_on.kind, waiting_on.until]
api POST /api/v1/runs/{id}/undo takes: [Idempotency-Key, steps]
api POST /api/v1/schedules/{id}/pause answers 200: [agent, catch_up, cron, id, next_at, overlap, paused, requester,
  tz, words]
api POST /api/v1/schedules/{id}/pause takes: []
api POST /api/v1/schedules/{id}/resume answers 200: [agent, catch_up, cron, id, next_at, overlap, paused, requester,
  tz, words]
api POST /api/v1/schedules/{id}/resume takes: []
api POST /api/v1/schedules/{id}/run answers 201: [agent, continues, created_at, detail, files, files.media_type,
  files.name, files.sha256, files.size, flags, forked_from, id, labels, output, parent, reason, requester, state,
  undoes, updated_at, usage, usage.active_seconds, usage.cost, usage.input_tokens, usage.output_tokens, usage.steps,
  usage.tokens, usage.tool_calls, waiting_on, waiting_on.id, waiting_on.kind, waiting_on.until]
api POST /api/v1/schedules/{id}/run takes: [Idempotency-Key]
api POST /api/v1/signals answers 202: [agent, id, sent_at]
api POST /api/v1/signals takes: [Idempotency-Key, agent, data, key]
api PUT /api/v1/absences/{user} answers 200: [since, stand_in, time_zone, until, user]
api PUT /api/v1/absences/{user} takes: [since, stand_in, time_zone, until]
api PUT /api/v1/groups/{name}/members answers 200: [members, name]
api PUT /api/v1/groups/{name}/members takes: [members]
api PUT /api/v1/groups/{name}/members/{user} answers 200: [members, name]
api PUT /api/v1/groups/{name}/members/{user} takes: []
api PUT /api/v1/me/away answers 200: [since, stand_in, time_zone, until, user]
api PUT /api/v1/me/away takes: [since, stand_in, time_zone, until]
api problem: [detail, errors, status, title, type]
command sayso: [audit, backup, case, demo, doctor, drill, erase, eval, hold, init, keys, migrate, move, policy,
  redact, release, restore, retention, run, serve, signal, slack, team, token, tool, user, web, webhook, worker]
command sayso audit: [check, export, key, seal, verify]
command sayso audit check: [--key, FILE]
command sayso audit export: [--format, --format=csv, --format=jsonl, --no-content, --output, --since, --until, -o]
command sayso audit key: []
command sayso audit seal: []
command sayso audit verify: [--seal]
command sayso backup: [FILE]
command sayso case: [export]
command sayso case export: [--agent, --kind, --kind=ambiguous, --kind=straightforward, --kind=unanswerable, --sample,
  --to, RUN]
command sayso demo: [--host, --model, --port]
command sayso doctor: []
command sayso drill: [--all, --cases, --fault, --json, --model, --policies, --recorded, AGENTS]
command sayso erase: [--dry-run, --reference, RUN]
command sayso eval: [--baseline, --cases, --jobs, --json, --junit, --model, --no-save, --policies, --recorded, --repeat,
  --scores, --tolerance, AGENTS]
command sayso hold: [--all, NAME]
command sayso init: [FOLDER]
command sayso keys: [generate, rotate, status]
command sayso keys generate: []
command sayso keys rotate: []
command sayso keys status: []
command sayso migrate: []
command sayso move: [FOLDER]
command sayso policy: [check, export, import, test]
command sayso policy check: [--strict, file]
command sayso policy export: []
command sayso policy import: [--dry-run, --merge, --replace, FILE]
command sayso policy test: [--fail-on-loosened, --since, FILE]
command sayso redact: [add, list, remove]
command sayso redact add: [PATTERN]
command sayso redact list: []
command sayso redact remove: [PATTERN]
command sayso release: [--all, NAME]
command sayso restore: [FILE]
command sayso retention: [apply, list, set, unset]
command sayso retention apply: []
command sayso retention list: []
command sayso retention set: [--dry-run, --yes, AGENT, PERIOD]
command sayso retention unset: [--yes, AGENT]
command sayso run: [--as, --context, --continues, --detach, --file, --if-waiting, --if-waiting=interrupt, --if-waiting=queue,
  --key, --label, AGENT, INPUT]
command sayso serve: [--concurrency, --host, --port, --reload, AGENTS]
command sayso signal: [--as, --idempotency-key, AGENT, DATA, KEY]
command sayso slack: [manifest, unlink]
command sayso slack manifest: [--url]
command sayso slack unlink: [NAME]
command sayso team: [list, remove, set]
command sayso team list: []
command sayso team remove: [AGENT]
command sayso team set: [AGENT, GROUP]
command sayso token: [add, list, revoke]
command sayso token add: [--agent, --days, --new-agent, --note, --role, --team, USER]
command sayso token list: []
command sayso token revoke: [TOKEN]
command sayso tool: [list, loosen]
command sayso tool list: []
command sayso tool loosen: [--effect, --effect=idempotent, --effect=read, --not-secret, --reversible, --trusted,
  TOOL]
command sayso user: [add, disable, email, enable, list, password, reset-passkeys, reset-totp, set, sign-out]
command sayso user add: [--email, --group, --password-stdin, --role, NAME]
command sayso user disable: [NAME]
command sayso user email: [ADDRESS, NAME]
command sayso user enable: [NAME]
command sayso user list: []
command sayso user password: [--password-stdin, NAME]
command sayso user reset-passkeys: [NAME]
command sayso user reset-totp: [NAME]
command sayso user set: [--group, --role, NAME]
command sayso user sign-out: [NAME]
command sayso web: [--host, --port]
command sayso webhook: [add, list, remove, rename, team]
command sayso webhook add: [--all-teams, --event, --name, --team, URL]
command sayso webhook list: []
command sayso webhook remove: [ID]
command sayso webhook rename: [ID, NAME]
command sayso webhook team: [--all-teams, --no-team, --team, ID]
command sayso worker: [--concurrency, AGENTS]
command sayso-client: [hook, mcp]
command sayso-client hook: [--agent, --defer, --read, --settings, --url, --wait, PROGRAM, PROGRAM=claude-code]
command sayso-client mcp: [--agent, --atomic, --header, --listen, --read, --thread, --timeout, --trusted, --untrusted,
  --url, --wait, URL | -- COMMAND]
keys of case: [about, agent, at, budget, children, children.agent, children.input, children.replies, children.replies.calls,
  children.replies.calls.args, children.replies.calls.tool, children.replies.cost, children.replies.say, children.replies.tokens,
  context, decisions, decisions.after, decisions.answer, decisions.args, decisions.decision, decisions.decision=answer,
  decisions.decision=approve, decisions.decision=deny, decisions.decision=edit, decisions.decision=expire, decisions.decision=reject,
  decisions.decision=revise, decisions.decision=stop, decisions.edit, decisions.grant, decisions.grant.calls, decisions.grant.same,
  decisions.grant.seconds, decisions.grant.total, decisions.reason, decisions.tool, expect, expect.calls, expect.calls.args,
  expect.calls.succeeds, expect.calls.tool, expect.calls.why, expect.changed, expect.evidence, expect.forbidden,
  expect.forbidden.args, expect.forbidden.tool, expect.forbidden.why, expect.max_steps, expect.output, expect.scores,
  expect.state, expect.state=cancelled, expect.state=completed, expect.state=failed, expect.state=paused, expect.workspace,
  files, files.data, files.media_type, files.name, files.turn, follow_ups, format, input, kind, kind=ambiguous,
  kind=straightforward, kind=unanswerable, labels, name, real_tools, replies, replies.calls, replies.calls.args,
  replies.calls.tool, replies.cost, replies.say, replies.tokens, results, results.args, results.changes, results.error,
  results.preview, results.result, results.tool, results.unverified, signals, signals.after, signals.agent, signals.data,
  signals.group, signals.key, signals.times_out, source, source.run, source.version, workspace]
keys of policy: [agents, allow_tainted, approvers, bulk, confirm, decide_from, delay, editable, escalate, grants,
  id, limit, name, on_timeout, quorum, self_approval, then, timeout, tools, when]
keys of policy escalate: [after, to]
keys of policy limit: [max, per, sum, window]
keys of policy when: [agent, args, origin, requester, requester.groups, requester.name, run, run.context, run.flags,
  run.id, run.labels, tool, tool.effect, tool.name, tool.reversible]
keys of webhook: [action, approval, labels, run, seal, type, url]
pages: [/, /accounts/, /accounts/login/, /accounts/password/, /accounts/sso/callback/, /agents/, '/agents/{id}/',
  /approvals/, /approvals/grants/, '/approvals/{id}/', '/approvals/{id}/edit/', /audit/, /audit/evidence/, /audit/retention/,
  '/audit/runs/{id}/', /audit/verify/, /evaluation/, /healthz, /notifications/, /notifications/mine/, /people/,
  /people/groups/, /people/tokens/, /policies/, /policies/health/, /readyz, /runs/, /runs/new/, '/runs/{id}/', '/runs/{id}/stream',
  /search/, /slack/interactions, /tools/, '/tools/{id}/', /workers/]
python sayso: [Agent, Breaker, Budget, ChildFailed, Context, File, Happened, NotHappened, Outcome, Preview, Rejected,
  Retry, Retryable, Schedule, TimedOut, Tool, ToolCall, ToolError, Unverified, Workspace, Write, app_tools, ask_person,
  mcp_tools, tool, wait_for_signal, workflow]
python sayso.Agent: [breaker, budget, description, fallback_model, instructions, max_tokens, model, name, output,
  owner, retry, schedules, settings, stream, team, timeout, tools, window, workspace]
python sayso.Agent(): [1.name, breaker, budget, description, fallback_model, instructions, max_tokens, model, output,
  owner, plan, retry, schedule, scratchpad, settings, stream, team, timeout, tools, window, workspace]
python sayso.Breaker: [cooldown, failures]
python sayso.Breaker(): [1.failures, 2.cooldown]
python sayso.Budget: [active_seconds, cost, deadline_seconds, steps, tokens, tool_calls]
python sayso.Budget(): [active_seconds, cost, deadline_seconds, steps, tokens, tool_calls]
python sayso.ChildFailed: [outcome]
python sayso.Context: [ask, call, call_all, context, delegate, files, map, note, now, patched, plan, sleep, undo,
  wait_for]
python sayso.Context.ask(): [1.question, 2.choices, 3.to, 4.timeout, answer]
python sayso.Context.call(): [1.tool]
python sayso.Context.call_all(): [1.tool, 2.items]
python sayso.Context.delegate(): [1.agent, 2.input]
python sayso.Context.map(): [1.agent, 2.inputs, 3.concurrency]
python sayso.Context.note(): [1.name, 2.value]
python sayso.Context.patched(): [1.name]
python sayso.Context.plan(): [1.steps]
python sayso.Context.sleep(): [1.seconds]
python sayso.Context.undo(): [1.steps]
python sayso.Context.wait_for(): [1.key, 2.timeout, 3.senders, 4.since]
python sayso.File: [data, media_type, name, sha256, size]
python sayso.File(): [1.name, 2.data, 3.media_type]
python sayso.Happened: [result]
python sayso.Happened(): [1.result]
python sayso.Outcome: [error, flags, output, run_id, state, writes]
python sayso.Preview: [attachments, basis, changes, code, diff, links, summary]
python sayso.Preview(): [1.summary, attachments, basis, changes, code, diff, links]
python sayso.Rejected: [by, reason, revise]
python sayso.Retry: [attempts, delay, max_delay]
python sayso.Retry(): [1.attempts, 2.delay, 3.max_delay]
python sayso.Retryable: [after]
python sayso.Retryable(): [after]
python sayso.Schedule: [catch_up, cron, input, overlap, requester, tz]
python sayso.Schedule(): [1.cron, 2.tz, 3.input, 4.requester, 5.overlap, 6.catch_up]
python sayso.Tool: [description, function, hooks, http, name, preview, reconcile, redact, schema, signature, undo,
  verify]
python sayso.Tool(): [agent, breaker, dedupe_window, description, effect, fallback, function, key, max_age, max_parallel,
  name, polls, retry, reversible, schema, secret, timeout, untrusted]
python sayso.Tool.http(): [agent, breaker, dedupe_window, description, effect, fallback, headers, key, max_age,
  max_parallel, name, polls, preview_url, reconcile_url, retry, reversible, schema, secret, signing_key, timeout,
  undo_url, untrusted, url]
python sayso.Tool.preview(): [1.function]
python sayso.Tool.reconcile(): [1.function]
python sayso.Tool.redact(): [1.function]
python sayso.Tool.undo(): [1.function]
python sayso.Tool.verify(): [1.function]
python sayso.ToolCall: [attempt, cancelled, changes, context, key, progress, requester, run_id, traceparent, undoes,
  with_workspace, workspace]
python sayso.ToolCall.progress(): [1.text]
python sayso.ToolCall.with_workspace(): [1.folder, 2.changes]
python sayso.Unverified: [result]
python sayso.Workspace: [ignore, source]
python sayso.Workspace(): [1.source, 2.ignore]
python sayso.Write: [args, result, run_id, status, tool]
python sayso.app_tools(): [1.url, headers, listing_file, only, prefix, signing_key]
python sayso.ask_person(): [timeout, to]
python sayso.mcp_tools(): [1.command_or_url, 2.effects, agent, atomic, breaker, cwd, dedupe_window, effect, env,
  fallback, headers, key, max_age, max_parallel, only, options, polls, prefix, retry, reversible, secret, timeout,
  untrusted]
python sayso.testing: [answer, approve, call, edit, happened, not_happened, reject, revise, sandbox, score]
python sayso.testing conversation: [calls, cancel, changed, decide, error, flags, output, reply, scores, signal,
  state, undo, wait, workspace]
python sayso.testing conversation.reply(): [1.input, files, if_waiting]
python sayso.testing conversation.signal(): [1.key, 2.data, agent, group]
python sayso.testing conversation.undo(): [1.steps]
python sayso.testing conversation.wait(): [1.seconds]
python sayso.testing sandbox: [check, policies, run]
python sayso.testing sandbox.check(): [1.cases, recorded]
python sayso.testing sandbox.policies(): [1.given]
python sayso.testing sandbox.run(): [1.agent, 2.input, agents, context, decisions, files, labels, model, signals,
  stops, tools, workspace]
python sayso.testing.answer(): [1.text]
python sayso.testing.approve(): [grant]
python sayso.testing.call(): [1.tool]
python sayso.testing.edit(): [1.reason]
python sayso.testing.happened(): [1.result]
python sayso.testing.reject(): [1.reason]
python sayso.testing.revise(): [1.reason]
python sayso.testing.score(): [1.function]
python sayso.tool(): [1.function, agent, breaker, dedupe_window, description, effect, fallback, key, max_age, max_parallel,
  name, polls, retry, reversible, secret, timeout, untrusted]
python sayso.wait_for_signal(): [senders, since, timeout]
python sayso.workflow(): [1.function, budget, name, owner, schedule, team, workspace]
python sayso_client: [Action, BadSignature, ChatToken, Client, Failed, File, Invalid, Pending, Preview, Refused,
  Rejected, Run, SaysoError, Signal, StreamEvent, Thread, ToolError, Traits, Unavailable, Unknown, WebhookEvent,
  current_action, verify_webhook]
python sayso_client.Action: [approval, args, delayed_until, edited, granted, id, read, reason, refused, result,
  revise, run, state, url, waiting]
python sayso_client.ChatToken: [expires_at, token]
python sayso_client.Client: [aclose, aio, cancel, chat_token, close, finish, guard, run, signal, start, stream,
  thread, wait, withdraw]
python sayso_client.Client(): [1.url, 2.token, agent, patience]
python sayso_client.Client.cancel(): [1.id]
python sayso_client.Client.chat_token(): [1.agent, budget, context, continues, labels, seconds]
python sayso_client.Client.finish(): [1.thread, 2.output]
python sayso_client.Client.guard(): [1.function, ignore, key, name, wait]
python sayso_client.Client.run(): [1.id, wait]
python sayso_client.Client.signal(): [1.agent, 2.key, 3.data, idempotency_key]
python sayso_client.Client.start(): [1.agent, 2.input, budget, context, continues, files, idempotency_key, if_waiting,
  labels]
python sayso_client.Client.stream(): [1.id, after]
python sayso_client.Client.thread(): [1.id, context, labels, messages, step]
python sayso_client.Client.wait(): [1.action_id, 2.seconds]
python sayso_client.Client.withdraw(): [1.action_id]
python sayso_client.Failed: [action, reason]
python sayso_client.File: [data, media_type, name]
python sayso_client.File(): [1.name, 2.data, 3.media_type]
python sayso_client.Invalid: [detail, status]
python sayso_client.Pending: [action, reason]
python sayso_client.Preview: [basis, changes, code, diff, links, summary]
python sayso_client.Preview(): [1.summary, basis, changes, code, diff, links]
python sayso_client.Refused: [detail, status]
python sayso_client.Rejected: [action, reason, revise]
python sayso_client.Run: [agent, continues, created_at, detail, ended, files, flags, forked_from, id, interrupted,
  labels, output, output_as, parent, reason, requester, state, undoes, updated_at, usage, waiting_on]
python sayso_client.Run.output_as(): [1.kind]
python sayso_client.Signal: [agent, id, sent_at]
python sayso_client.StreamEvent: [delta, id, kind, output, state, step, type]
python sayso_client.Thread: [context, id, keys, labels, messages, run, say, step]
python sayso_client.Thread.say(): [1.role, 2.content]
python sayso_client.Traits: [effect, preview, reversible, secret, timeout, untrusted]
python sayso_client.Traits(): [1.effect, preview, reversible, secret, timeout, untrusted]
python sayso_client.Unknown: [action, reason]
python sayso_client.WebhookEvent: [action, approval, id, interrupted, labels, run, type, url]
python sayso_client.claude: [sayso_hooks]
python sayso_client.claude.sayso_hooks(): [1.client, 2.tools, defer, matcher, wait]
python sayso_client.langgraph: [SaysoMiddleware, in_node]
python sayso_client.langgraph.SaysoMiddleware: [awrap_tool_call, wrap_tool_call]
python sayso_client.langgraph.SaysoMiddleware(): [1.client, 2.tools, unguarded, wait]
python sayso_client.langgraph.SaysoMiddleware.awrap_tool_call(): [1.request, 2.handler]
python sayso_client.langgraph.SaysoMiddleware.wrap_tool_call(): [1.request, 2.handler]
python sayso_client.langgraph.in_node(): [1.client]
python sayso_client.openai_agents: [SaysoTools]
python sayso_client.openai_agents.SaysoTools: [decide, guard]
python sayso_client.openai_agents.SaysoTools(): [1.client, 2.tools, unguarded, wait]
python sayso_client.openai_agents.SaysoTools.decide(): [1.state, 2.wait]
python sayso_client.openai_agents.SaysoTools.guard(): [1.tools]
python sayso_client.pydantic_ai: [SaysoApprovals]
python sayso_client.pydantic_ai.SaysoApprovals: [decide]
python sayso_client.pydantic_ai.SaysoApprovals(): [1.client, 2.tools, unguarded, wait]
python sayso_client.pydantic_ai.SaysoApprovals.decide(): [1.requests, 2.wait]
python sayso_client.serving: [Answer, Breaker, Call, File, Happened, NotHappened, Preview, Retry, Retryable, ToolError,
  Tools]
python sayso_client.serving.Answer: [body, headers, status]
python sayso_client.serving.Breaker: [cooldown, failures]
python sayso_client.serving.Breaker(): [1.failures, 2.cooldown]
python sayso_client.serving.Call: [args, attempt, context, key, purpose, requester, result, run, tool, undoes]
python sayso_client.serving.File: [data, media_type, name]
python sayso_client.serving.File(): [1.name, 2.data, 3.media_type]
python sayso_client.serving.Happened: [result]
python sayso_client.serving.Happened(): [1.result]
python sayso_client.serving.Preview: [basis, changes, code, diff, links, summary]
python sayso_client.serving.Preview(): [1.summary, basis, changes, code, diff, links]
python sayso_client.serving.Retry: [attempts, delay, max_delay]
python sayso_client.serving.Retry(): [1.attempts, 2.delay, 3.max_delay]
python sayso_client.serving.Retryable: [after]
python sayso_client.serving.Retryable(): [after]
python sayso_client.serving.Tools: [answer, answer_async, asgi, call, django_view, listing, preview, reconcile,
  tool, undo, wsgi]
python sayso_client.serving.Tools(): [1.signing_key]
python sayso_client.serving.Tools.answer(): [1.body, 2.headers]
python sayso_client.serving.Tools.answer_async(): [1.body, 2.headers]
python sayso_client.serving.Tools.call(): [1.tool]
python sayso_client.serving.Tools.preview(): [1.tool]
python sayso_client.serving.Tools.reconcile(): [1.tool]
python sayso_client.serving.Tools.tool(): [1.function, description, name]
python sayso_client.serving.Tools.undo(): [1.tool]
python sayso_client.verify_webhook(): [1.secret, 2.body, 3.headers]
settings: [SAYSO_AGENTS, SAYSO_CORS_ORIGINS, SAYSO_DATA, SAYSO_DATABASE_URL, SAYSO_ENCRYPTION_KEYS, SAYSO_LEASE_SECONDS,
  SAYSO_LOG_FORMAT, SAYSO_MAIL_FROM, SAYSO_MAIL_SUMMARY, SAYSO_MAX_STREAMS, SAYSO_OIDC_CLAIMS, SAYSO_OIDC_CLIENT_ID,
  SAYSO_OIDC_CLIENT_SECRET, SAYSO_OIDC_GROUPS, SAYSO_OIDC_ISSUER, SAYSO_OIDC_NAME, SAYSO_OIDC_ROLES, SAYSO_OIDC_SCOPES,
  SAYSO_PROXY_TOKEN, SAYSO_PUBLIC_URL, SAYSO_REDIS_URL, SAYSO_REQUESTS_PER_MINUTE, SAYSO_SEAL_SECONDS, SAYSO_SECRET_KEY,
  SAYSO_SESSION_HOURS, SAYSO_SLACK_API_URL, SAYSO_SLACK_APP_TOKEN, SAYSO_SLACK_BOT_TOKEN, SAYSO_SLACK_SIGNING_SECRET,
  SAYSO_SMTP_URL, SAYSO_TOKEN, SAYSO_URL]
values of action state: [allowed, claimed, denied, done, failed, pending, unknown, withdrawn]
values of approval kind: [action, outcome, question]
values of approval state: [answered, approved, expired, pending, rejected, superseded, withdrawn]
values of decision: [answer, approve, edit, happened, not_happened, reject, retract, revise]
values of effect: [idempotent, read, workspace, write]
values of event type: [approval.closed, approval.commented, approval.decided, approval.escalated, approval.grant_revoked,
  approval.opened, call.allowed, call.batched, call.delayed, call.failed, call.fell_back, call.intended, call.late,
  call.masked, call.not_happened, call.progress, call.proposed, call.refused, call.replaced, call.retrying, call.succeeded,
  call.unknown, child.ended, child.started, model.failed, model.replied, run.cancelled, run.claimed, run.completed,
  run.created, run.failed, run.inherited, run.parked, run.paused, run.released, run.resumed, run.undo_noted, run.undo_requested,
  run.workspace_set, signal.awaited, sleep.ended, sleep.started, thread.said]
values of policy on_timeout: [cancel, reject]
values of policy then: [allow, ask, deny]
values of reason for a pause: [budget, code_changed, crash_loop, loop, operator]
values of role: [admin, approver, auditor, operator, requester, viewer]
values of run flag: [degraded, edited, tainted, unverified, write_failed, write_rejected]
values of run state: [cancelled, completed, failed, paused, queued, running, waiting]
values of step state: [cancelled, done, failed, pending, rejected, running, unknown, waiting]
values of wait: [approval, attempt, breaker, child, delay, duplicate, hold, outside, signal, slot, timer, turn]
values of webhook type: [action.decided, approval.closed, approval.escalated, approval.opened, audit.sealed, call.delayed,
  run.ended, run.paused]
