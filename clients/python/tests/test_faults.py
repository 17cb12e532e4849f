import asyncio
import hashlib
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import staffa
import staffa.aio
from staffa import Mutation, StaffaError
from staffa._blocking import _Channel
from staffa._calls import Send
from staffa.testing import Server
from staffa.v1 import access_pb2

KEYS = [b"%04d" % number for number in range(600)]


def crash(server):
    server.kill()
    server.start()


def fill(table):
    """With more than a connection buffers."""
    table.batch(Mutation(key).put("f:v", bytes(100_000)) for key in KEYS)


def test_a_write_whose_answer_is_lost_applies_once(staffa_server, staffa_client, table, monkeypatch):
    take, answered = _Channel._take, []

    def lose_first_answer(channel, step):
        answer = take(channel, step)
        if not isinstance(step, Send) or isinstance(answer, StaffaError) or step.request in answered:
            return answer
        answered.append(step.request)
        crash(staffa_server)
        return StaffaError("UNAVAILABLE", "lost")

    monkeypatch.setattr(_Channel, "_take", lose_first_answer)
    increment = Mutation("r").increment("f:n")
    assert table.mutate(increment).row.counter("f:n") == 1
    assert table.batch([increment])[0].row.counter("f:n") == 2
    staffa_client.create_table("once", "f")
    assert len(answered) == 3


def test_threads_count_exactly_through_crashes(staffa_server, table):
    with ThreadPoolExecutor(4) as pool:
        counts = [pool.submit(table.increment, "r", "f:n") for _ in range(400)]
        for index in (50, 200):
            counts[index].result()
            crash(staffa_server)
    assert sorted(count.result() for count in counts) == list(range(1, 401))


def test_a_scan_and_a_change_stream_go_on_after_a_crash(staffa_server, table):
    fill(table)
    changed = (change.rows[0] for batch in table.changes() for change in batch.changes)
    for rows in (table.scan(), changed):
        keys = [next(rows).key]
        crash(staffa_server)
        assert keys + [row.key for row in rows] == KEYS


def test_asyncio_has_the_same_calls_and_retries(staffa_server, table):
    fill(table)

    async def tour():
        async with staffa.aio.connect(staffa_server.address) as db:
            rows, keys = db.table("t"), []
            async for row in rows.scan():
                keys.append(row.key)
                if len(keys) == 1:
                    crash(staffa_server)
            assert keys == KEYS
            crash(staffa_server)
            assert sorted(await asyncio.gather(*(rows.increment("r", "g:n") for _ in range(20)))) == list(range(1, 21))
            assert (await rows.to_pandas(columns="g")).to_dict() == {"g:n": {b"r": (20).to_bytes(8)}}
            with pytest.raises(StaffaError, match="absent"):
                await db.table("absent").get("r")

    asyncio.run(tour())
    for blocking, awaitable in [(staffa.Client, staffa.aio.Client), (staffa.Table, staffa.aio.Table)]:
        assert {name for name in {*vars(blocking)} ^ {*vars(awaitable)} if not name.startswith("__")} == set()


def test_a_server_that_is_gone_is_named(staffa_server):
    staffa_server.kill()
    with staffa.connect(staffa_server.address, timeout=1) as db:
        for call in (db.list_tables, lambda: list(db.table("t").scan())):
            with pytest.raises(StaffaError, match=f"no answer from {staffa_server.address}"):
                call()


def test_tls_certificates_and_tokens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    issue = f"{new} -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for command in (
        f"{new} -subj /CN=Staffa -keyout ca.key -out ca.crt",
        f"{issue} -subj /OU=servers -addext subjectAltName=DNS:db.test -keyout server.key -out server.crt",
        f"{issue} -subj /CN=ada -keyout ada.key -out ada.crt",
    ):
        subprocess.run(command.split(), check=True, capture_output=True)
    flags = "--tls-cert server.crt --tls-key server.key --tls-ca ca.crt --authentication --superusers ada"
    with Server(*flags.split()) as server:

        def connect(**options):
            return staffa.connect(server.address, tls_ca="ca.crt", tls_server_name="db.test", timeout=5, **options)

        ada = connect(client_cert="ada.crt", client_key="ada.key")
        ada.create_table("t", "f")
        secret, token = "staffa_" + "0" * 64, {"name": "bob", "identity": {"user": "bob"}}
        ada.call(access_pb2.CreateTokenRequest(token=token, sha256=hashlib.sha256(secret.encode()).digest()))
        bob = connect(token=secret)
        for client, kind in [(connect(), "UNAUTHENTICATED"), (bob, "ACCESS_DENIED")]:
            with pytest.raises(StaffaError) as failure:
                list(client.table("t").scan())
            assert failure.value.kind == kind
        with pytest.raises(StaffaError, match="no answer"):
            staffa.connect(server.address, tls_ca="ca.crt", timeout=1).list_tables()
