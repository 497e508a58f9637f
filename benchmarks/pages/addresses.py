"""Every address that is timed. `plans.uncovered` fails the benchmark if a route that answers GET is not among them."""

# By visitor. The names in braces are ids from `seeding` and `visitors`.
PAGES = {
    "admin": """
        / /?period=30d /?period=26w&view=tables /agents/ /agents/support/?period=30d /tools/?period=30d
        /tools/refund/?period=30d /workers/

        /runs/ /runs/new/ /runs/?cursor={run} /runs/?agent=renewals&state=failed /runs/?agent=nobody
        /runs/?label=customer:c-17 /runs/?label=customer:nobody /runs/?label=team:a /runs/?requester=user7&tool=refund
        /runs/?requester=nobody /runs/?tool=nothing /runs/?version=000000000000 /runs/?flag=tainted /runs/?kind=fork
        /runs/?waiting_on=nothing /runs/?since=61d&until=60d /runs/?since=1m&agent=sales /runs/?min_steps=50
        /runs/?time=ended&since=30d&min_working_ms=9000000 /runs/?time=active&since=31d&until=30d&behaviour=served
        /runs/?behaviour=repeated_tool /runs/?behaviour=write_failed_but_completed /runs/?behaviour=recovered
        /runs/?behaviour=stuck /runs/?calls_over=50

        /runs/{run}/ /runs/{run}/waterfall/ /runs/{run}/steps/3/ /runs/{run}/fork/ /runs/{run}/compare/
        /runs/{run}/compare/?with={other} /runs/{run}/scores/ /runs/{run}/case/
        /runs/{long}/ /runs/{long}/?at={steps} /runs/{long}/?show=wrong /runs/{long}/?show=writes
        /runs/{long}/?show=people /runs/{long}/waterfall/ /runs/{long}/steps/{middle}/ /runs/{long}/steps/{steps}/
        /runs/{long}/fork/ /runs/{long}/compare/?with={fork} /runs/{long}/compare/?with={run} /runs/{fork}/
        /runs/{map}/ /runs/{map}/children/ /runs/{map}/children/?show=asking /runs/{map}/waterfall/
        /runs/{turn}/ /runs/{turn}/conversation/ /runs/{turn}/steps/1/ /runs/{thread}/
        /runs/{run}/events/1/input/ /runs/{run}/undo/ /runs/{long}/undo/ /runs/{listener}/ /agents/listening/
        /runs/{coded}/ /runs/{coded}/workspace/ /runs/{coded}/workspace/?path=module1.py /runs/{coded}/steps/2/changes/
        /runs/{coded}/workspace/download/ /runs/{coded}/files/{file}/

        /approvals/ /approvals/?page=9999 /approvals/?show=closed /approvals/?show=closed&page=9999
        /approvals/?show=outcomes /approvals/?q=refund /approvals/?q=nothing /approvals/?show=closed&q=nothing
        /approvals/?agent=renewals /approvals/?show=closed&tool=nothing /approvals/{approval}/ /approvals/{decided}/
        /approvals/{long_approval}/ /approvals/{long_approval}/files/1/ /approvals/{approval}/edit/
        /approvals/{approval}/edit/{draft}/ /approvals/{approval}/review/{draft}/
        /approvals/{patch}/ /approvals/{patch}/diff/ /approvals/{edited}/diff/edited/ /approvals/{patch}/file/{file}/
        /approvals/{patch}/review/{patch_draft}/diff/ /approvals/{decided}/values/{run}/1/input/
        /approvals/{patch}/grant/ /approvals/grants/ /approvals/grants/{grant}/ /approvals/delayed-calls/
        /approvals/batches/{batch}/

        /search/ /search/?q=refund /search/?q=customer17@example.com /runs/?q=sofa

        /audit/ /audit/?kind=executions&tool=refund /audit/?person=nobody /audit/?person=console1 /audit/?person=user7
        /audit/?person=fin /audit/?tool=nothing /audit/?agent=nobody /audit/?agent=renewals&until=60d /audit/evidence/
        /audit/retention/ /audit/runs/{run}/ /audit/runs/{run}/{intent}/ /audit/rights/ /audit/verify/
        /audit/verify/{verification}/ /audit/runs/{long}/ /audit/runs/{map}/

        /evaluation/ /evaluation/{evaluation}/ /evaluation/production/ /evaluation/recoveries/
        /policies/ /policies/edit/ /policies/import/ /policies/export/ /policies/try/
        /policies/health/ /policies/versions/ /policies/versions/1/ /policies/versions/1/export/
        /policies/suggestions/ /policies/remove/?name=mail /policies/versions/1/restore/
        /notifications/ /notifications/mine/ /notifications/{destination}/
        /notifications/add/chat/ /notifications/add/mail/ /notifications/add/webhook/
        /people/ /people/add/ /people/{person}/ /people/groups/ /people/groups/{group}/ /people/tokens/
        /people/tokens/add/ /people/sign-in/ /accounts/ /accounts/logout/ /accounts/password/ /accounts/authenticator/
        /accounts/passkeys/add/ /approvals/count/ /accounts/away/ /people/absences/ /people/absences/{absent}/

        /api/v1/runs /api/v1/runs?label=customer:nobody /api/v1/runs/{long} /api/v1/runs/{long}/steps?cursor={middle}
        /api/v1/runs/{long}/events?cursor={steps} /api/v1/runs/{long}/steps/{middle}/state
        /api/v1/approvals /api/v1/approvals?state=pending /api/v1/approvals?q=nothing /api/v1/approvals?kind=question
        /api/v1/approvals?run={map} /api/v1/approvals/{approval} /api/v1/groups /api/v1/groups/finance
        /api/v1/runs/{coded}/files/{file} /api/v1/runs/{coded}/workspace /api/v1/runs/{coded}/workspace/download
        /api/v1/runs/{coded}/steps/2/changes /api/v1/approvals/{patch}/files/{file} /api/v1/grants
        /api/v1/grants/{grant} /api/v1/delayed-calls /api/v1/absences /api/v1/schedules
        /api/v1/schedules/{schedule}/ticks /api/v1/audit/events /api/v1/audit/rights /api/v1/audit/policies
        /api/v1/audit/retention /api/v1/audit/seal /api/v1/audit/verifications/{verification}
        /api/v1/openapi.json /metrics /healthz /readyz
    """,
    "requester": "/?period=30d /runs/ /runs/?flag=tainted /approvals/",
    "approver": "/ /runs/ /runs/?state=failed /approvals/ /runs/{long}/",
    "absent": "/api/v1/me/away",
    "agent": "/api/v1/actions/{action}",
    "stranger": """
        /accounts/login/ /accounts/login/challenge/ /accounts/inactive/ /accounts/password/forgotten/
        /accounts/password/{forgetful}/{token}/
    """,
}
# The parts that pages fetch once they are there. They decrypt or check thousands of events, so they have no limit.
REPORTS = {
    "admin": """
        /policies/suggestions/?whole=1 /policies/remove/?name=mail&whole=1 /policies/try/?whole=1
        /audit/runs/{long}/?whole=1 /audit/runs/{map}/?whole=1 /runs/{long}/undo/?whole=1
        /runs/{turn}/steps/1/?whole=1
    """
}
# The routes that answer GET and cannot be timed as a page, by name, under the reason.
UNTIMED = {
    "It only passes a visitor on.": "sign_in_link sso sso_callback narrow api-root",
    "It needs someone halfway through signing in, or who signed in minutes ago.": """
        account_code passkey_creation_options link_slack confirm_slack
    """,
    "It needs an authenticator or a passkey, without which a visitor here signs in.": "remove_authenticator passkey",
    "It takes only POST, but is not found until Slack is set up.": "slack_interactions",
    "It is a stream, which stays open. `benchmarks.streams` times those.": (
        "run_stream stream_run run_drafts live_stream"
    ),
}


def listed(addresses):
    return [(visitor, address) for visitor, text in addresses.items() for address in text.split()]
