import re
from pathlib import Path

import staffa

DOCS = Path(__file__).parents[3] / "docs/python.md"


def test_the_manuals_examples_run(staffa_server, staffa_client, monkeypatch, capsys):
    monkeypatch.setattr(staffa, "connect", lambda _: staffa_client)
    examples = re.findall(r"^```python\n(.*?)^```", DOCS.read_text(), re.M | re.S)
    names = {}
    for example in examples:
        exec(example, names)
    assert "b'Paris'" in capsys.readouterr().out
    assert staffa_client.table("cities").count() == 1001
    names["test_a_restart_keeps_the_row"](staffa_client, staffa_server)
