from sayso import Preview, ToolCall, tool
from tests.support.engine import output
from tests.support.workspaces import calling, look, put, saved


def test_a_run_resumes_on_another_worker_with_its_files(engine, source):
    @tool
    def submit(call: ToolCall) -> str:
        return (call.workspace / "a").read_text()

    @submit.preview
    def _(call: ToolCall):
        return Preview(str(call.changes()))

    (source / "a").write_text("0")
    agent = calling((put, {"path": "a", "text": "1"}), (submit, {}), (look, {}), source=source)
    run = engine.run(agent)
    assert engine.pending()[0].shown["preview"]["summary"] == "{'a': ('0', '01')}"
    engine.load(agent)
    engine.decide("ada", "approve")
    assert output(engine.work(run)) == [None, "01", {"a": "01"}]
    assert (saved(run, 0), saved(run, 1)) == ({"a": "0"}, {"a": "01"})
