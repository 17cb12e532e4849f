import pytest


@pytest.fixture
def table(staffa_client):
    staffa_client.create_table("t", {"f": {"VERSIONS": 3}, "g": {}}, split_keys=["c", "m"], settings={"HISTORY": 3600})
    return staffa_client.table("t")
