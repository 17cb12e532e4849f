"""Crosses every protocol with every operation and every kind of caller. e2e/tests/it/access.rs sets the server up."""

import argparse
import socket
import struct
import sys

from apis import parse_address

import grpc_calls
import http_calls
import thrift_calls
from rules import REPOSITORY, Caller, Need, Outcome, check, names_in

AUTH_FAILED = (-102).to_bytes(4, signed=True)


def zookeeper(address):
    def look_up(caller, family):
        session = struct.pack(">iqiqi16s", 0, 0, 30_000, 0, 16, bytes(16))
        get_data = struct.pack(">iii14s?", 1, 4, 14, b"/hbase/hbaseid", False)
        with caller.tls().wrap_socket(
            socket.create_connection(parse_address(address)), server_hostname="localhost"
        ) as it:
            stream = it.makefile("rb")
            try:
                for message in session, get_data:
                    it.sendall(len(message).to_bytes(4) + message)
                    answer = stream.read(int.from_bytes(stream.read(4)))
            except OSError as error:
                return Outcome.UNKNOWN_CALLER if caller.name == "forger" else Outcome.FAILED, repr(error).encode()
        return {bytes(4): Outcome.DONE, AUTH_FAILED: Outcome.UNKNOWN_CALLER}.get(answer[12:16], Outcome.FAILED), answer

    return ["getData"], {"getData": (Need.IDENTITY, look_up)}


def hbase_methods_with_no_rule():
    """Access.java makes the calls."""
    sources = [it for it in REPOSITORY.glob("crates/hbase-rpc/src/**/*.rs") if it.stem in ("lib", "registry")]
    sources += REPOSITORY.glob("crates/hbase-rpc/src/admin/*.rs")
    served = names_in(r'"([A-Za-z]{3,})"(?:, _)?\)?(?: =>| \|| if )', *sources)
    served |= {name for pair in names_in(r'\(Switch::\w+, "(\w+)", "(\w+)"\)', *sources) for name in pair}
    services = {"AdminService", "MasterService", "ClientMetaService"}
    refused = {"ExecRegionServerService", "ExecMasterService"}
    # Only the second does anything, and it starts with the empty bulk load that gRPC's rules have.
    bulk_loads = {"PrepareBulkLoad", "BulkLoadHFile", "CleanupBulkLoad"}
    # No client that has TLS makes these. Each asks the master what a newer call does.
    old = {"DispatchMergingRegions", "GetSlowLogResponses", "GetTableState", "IsRestoreSnapshotDone", "ListProcedures"}
    served -= services | refused | bulk_loads | old
    ruled = " ".join(names_in(r'(?:rule|command)\("([^"]+)"', "e2e/clients/java/Access.java")).split()
    return [f"HBase's RPC {method} has no rule, or is not served" for method in served ^ set(ruled)]


def main():
    parser = argparse.ArgumentParser()
    for name in "pki", "forged", "token", "grpc", "console", "rest", "thrift1", "thrift2", "zookeeper":
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--forget", help="check only gRPC, without this method's rule")
    given = parser.parse_args()

    authority = f"{given.pki}/ca.crt"
    # Full rights come last, since their commands change the tables.
    known = [Caller(user, user, authority, f"{given.pki}/{user}.pem") for user in ("nobody", "family", "full")]
    by_certificate = [Caller("a stranger", None, authority), Caller("forger", None, authority, given.forged), *known]
    tokens = [
        Caller("a wrong token", None, authority, token="full"),
        Caller("a token", "family", authority, token=given.token),
    ]
    by_token = [by_certificate[0], *tokens, *known]

    served, calls = grpc_calls.calls(given.grpc, "grpc", known[-1])
    calls.pop(given.forget, None)
    verdicts = list(check("gRPC", served, calls, by_token))
    if not given.forget:
        verdicts += check("the console", *http_calls.console(given.console, "console"), by_token)
        verdicts += check("REST", *http_calls.rest(given.rest, "rest"), by_token)
        verdicts += check("Thrift 1", *thrift_calls.calls(1, given.thrift1, "thrift1"), by_certificate)
        verdicts += check("Thrift 2", *thrift_calls.calls(2, given.thrift2, "thrift2"), by_certificate)
        verdicts += check("ZooKeeper", *zookeeper(given.zookeeper), by_certificate)
        verdicts += hbase_methods_with_no_rule()
    wrong = [verdict for verdict in verdicts if verdict]
    print(*wrong, f"{len(verdicts)} outcomes, {len(wrong)} wrong", sep="\n")
    sys.exit(bool(wrong))


main()
