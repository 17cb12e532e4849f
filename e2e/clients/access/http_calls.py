"""Every handler of REST, and every route of the console's port."""

import base64
import json
from http.client import HTTPSConnection
from urllib.parse import urlsplit

from rules import Need, Outcome, names_in

JSON = {"Accept": "application/json, */*;q=0.1", "Content-Type": "application/json"}


def send(address, caller, method, path, body=None, headers=JSON):
    """Also gives the answer's Location."""
    connection = HTTPSConnection(address, context=caller.tls(), timeout=120)
    token = {"Authorization": f"Bearer {caller.token}"} if caller.token else {}
    connection.request(method, path, body, {**headers, **token})
    answer = connection.getresponse()
    refusals = {401: Outcome.UNKNOWN_CALLER, 403: Outcome.DENIED}
    outcome = refusals.get(answer.status, Outcome.DONE if answer.status < 400 else Outcome.FAILED)
    return outcome, answer.read(), answer.getheader("Location")


def encoded(text):
    return base64.b64encode(text).decode()


def rest(address, table):
    def call(method, path, body=lambda family: None):
        def run(caller, family):
            return send(address, caller, method, path.replace("FAMILY", family.decode()), body(family))[:2]

        return run

    def cells(qualifier, *values):
        def body(family):
            column = encoded(family + b":" + qualifier)
            return json.dumps({"Row": [{"key": "cg==", "Cell": [{"column": column, "$": encoded(v)} for v in values]}]})

        return body

    def scanner(family):
        return json.dumps({"column": [encoded(family)]})

    def on_scanner(method):
        def run(caller, family):
            outcome, answer, url = send(address, caller, "PUT", f"/{table}/scanner", scanner(family))
            return send(address, caller, method, urlsplit(url).path)[:2] if url else (outcome, answer)

        return run

    schema = json.dumps({"ColumnSchema": [{"name": "h"}]})
    served = names_in(r"(?:self\.|status::)(\w+)\((?:verb, )?request", "crates/rest/src/lib.rs")
    return served - {"answer", "answer_for_table"}, {
        "version": (Need.IDENTITY, call("GET", "/version")),
        "cluster_version": (Need.IDENTITY, call("GET", "/version/cluster")),
        "cluster_status": (Need.IDENTITY, call("GET", "/status/cluster")),
        "list_tables": (Need.IDENTITY, call("GET", "/")),
        "list_namespaces": (Need.IDENTITY, call("GET", "/namespaces")),
        "table_exists": (Need.SOME_RIGHT, call("GET", f"/{table}/exists")),
        "regions": (Need.SOME_RIGHT, call("GET", f"/{table}/regions")),
        "schema": (Need.SOME_RIGHT, call("GET", f"/{table}/schema")),
        "write": (Need.FAMILY, call("PUT", f"/{table}/r", cells(b"q", b"v"))),
        "write if": (Need.FAMILY, call("PUT", f"/{table}/r?check=put", cells(b"q", b"w", b"v"))),
        "write appending": (Need.FAMILY, call("PUT", f"/{table}/r?check=append", cells(b"q", b"v"))),
        "write adding": (Need.FAMILY, call("PUT", f"/{table}/r?check=increment", cells(b"n", b"1"))),
        "get": (Need.FAMILY, call("GET", f"/{table}/r/FAMILY")),
        "get a row": (Need.SOME_FAMILY, call("GET", f"/{table}/r")),
        "multi_get": (Need.SOME_FAMILY, call("GET", f"/{table}/multiget?row=r")),
        "scan": (Need.SOME_FAMILY, call("GET", f"/{table}/*")),
        "open_scanner": (Need.FAMILY, call("PUT", f"/{table}/scanner", scanner)),
        "read_scanner": (Need.FAMILY, on_scanner("GET")),
        "close_scanner": (Need.FAMILY, on_scanner("DELETE")),
        "delete": (Need.FAMILY, call("DELETE", f"/{table}/r/FAMILY:q")),
        "delete a row": (Need.MORE, call("DELETE", f"/{table}/r")),
        "namespace made": (Need.MORE, call("POST", "/namespaces/made")),
        "namespace dropped": (Need.MORE, call("DELETE", "/namespaces/made")),
        "set_schema": (Need.MORE, call("POST", f"/{table}/schema", lambda family: schema)),
        "drop_table": (Need.MORE, call("DELETE", f"/{table}/schema")),
    }


def console(address, table):
    def call(path, method="GET"):
        headers = {"Origin": f"https://{address}", "Content-Type": "application/x-www-form-urlencoded"}
        return lambda caller, family: send(address, caller, method, path, None, headers)[:2]

    served = names_in(r'\.route\("([^"]+)"', "services/console/src/lib.rs", "services/process/src/http.rs")
    return served, {
        **{path: (Need.NOTHING, call(path)) for path in ("/healthz", "/readyz")},
        "/": (Need.IDENTITY, call("/")),
        # They name every table, and hold no cell.
        "/metrics": (Need.IDENTITY, lambda caller, family: (call("/metrics")(caller, family)[0], b"")),
        **{f"/assets/{it}": (Need.IDENTITY, call(f"/assets/{it}")) for it in ("console.css", "console.js", "icon.svg")},
        "/tables/{table}/rows": (Need.SOME_FAMILY, call(f"/tables/{table}/rows")),
        "/tables/{table}": (Need.MORE, call(f"/tables/{table}")),
        "/tables/{table}/heat": (Need.MORE, call(f"/tables/{table}/heat")),
        "/servers/{server}": (Need.MORE, call("/servers/127.0.0.1:1")),
        "/actions/{action}": (Need.MORE, call(f"/actions/flush?table={table}")),
    }
