import json
import logging

import pytest
from django.db import connection

from console.logs import Json, Lines

SECRET = "hunter2"


def record_of(function):
    with pytest.raises(ExceptionGroup) as raised:
        function()
    return logging.LogRecord("runs", logging.ERROR, "", 0, "It failed.\n%s", ("é",), (None, raised.value, None))


@pytest.mark.parametrize("formatter", [Lines(), Json()])
def test_a_traceback_keeps_types_frames_and_codes_and_no_text(db, tmp_path, formatter):
    def fail():
        errors = []
        for attempt in (lambda: connection.cursor().execute(f"select {SECRET}"), (tmp_path / SECRET).read_text):
            try:
                attempt()
            except Exception as error:
                error.add_note(SECRET)
                errors.append(error)
        raise ExceptionGroup(SECRET, errors)

    written = formatter.format(record_of(fail))
    assert SECRET not in written
    for kept in ("sqlite3.OperationalError (SQLITE_ERROR)", "(No such file or directory)", "in fail", "ExceptionGroup"):
        assert kept in written


def test_a_fault_in_a_request_is_one_json_line_with_its_run_and_no_payload(signed_in, caplog, monkeypatch):
    def fail(*arguments, **more):
        raise ValueError(SECRET)

    monkeypatch.setattr("runs.views.run.find_run", fail)
    client = signed_in("ada")
    client.raise_request_exception = False
    assert client.get(f"/runs/{'0' * 20}/").status_code == 500
    [line] = Json().format(caplog.records[-1]).splitlines()
    assert (json.loads(line)["run"], json.loads(line)["error"], SECRET in line) == ("0" * 20, "ValueError", False)
