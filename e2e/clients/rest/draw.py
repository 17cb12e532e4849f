"""Random requests for one table. They stay clear of the differences that the docs list."""

import base64
import json
import random
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote_plus, urlencode

from formats import JSON, PROTOBUF, RAW, XML, Cell, Rows, b64, write_rows, write_scanner

TEXT_KEYS = [key.encode() for key in ["a", "aa", "ab", "b", "b c", "b+c", "c/d", "c,d", "d%", 'e<&"', "r1", "r2", "é"]]
KEYS = TEXT_KEYS + [b"\x00", b"a\xfe\x01", b"\xfe\xfe"]
FAMILIES = [b"f", b"g"]
QUALIFIERS = [b"", b"a", b"ab", b"b", b"c:d", b"x,y"]
VALUES = [b"", b"1", b"2", b"one", b"Two", b"\x00\xff", b"<&>"]
OPERATORS = {"LESS": "<", "LESS_OR_EQUAL": "<=", "EQUAL": "=", "NOT_EQUAL": "!=", "GREATER": ">"}
LEAPING = {"ColumnPrefix", "MultipleColumnPrefix", "ColumnRange", "ColumnPagination"}
LAST_TIME = 20


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    # For a scanner: the query and the Accept of each read.
    reads: list[tuple[str, str]] = field(default_factory=list)
    is_framed: bool = False
    # Where HBase calls the client's mistake its own fault, Staffa does not.
    is_mistake: bool = False


class Draw(random.Random):
    # Set for each table. After an empty qualifier, HBase's filters that leap or count give wrong answers.
    has_empty_qualifier = False

    def request(self) -> Request:
        kinds = {
            self.put: 18,
            self.raw_put: 5,
            self.delete: 5,
            self.check: 8,
            self.accumulate: 4,
            self.get: 16,
            self.raw_get: 4,
            self.range_get: 5,
            self.multi_get: 7,
            self.scan: 13,
            self.scanner: 12,
            self.mistake: 3,
        }
        request = self.choices(list(kinds), list(kinds.values()))[0]()
        if self.one_in(6):
            request.headers["Accept-Encoding"] = "gzip"
        if request.body and self.one_in(6):
            request.headers["Content-Encoding"] = "gzip"
        return request

    def one_in(self, count: int) -> bool:
        return self.randrange(count) == 0

    def form(self) -> str:
        return self.choice([JSON, XML, PROTOBUF])

    def column(self) -> bytes:
        return self.choice(FAMILIES) + b":" + self.choice(QUALIFIERS[not self.has_empty_qualifier :])

    def columns(self) -> list[bytes]:
        """A family is not named both whole and by a column, since HBase then goes by the order."""
        if self.one_in(2):
            return []
        whole = [family for family in FAMILIES if self.one_in(3)]
        return whole + [name for name in (self.column(), self.column()) if name[:1] not in whole]

    def time(self) -> int:
        return self.randint(1, LAST_TIME)

    def times(self) -> list[int]:
        return sorted(self.sample(range(LAST_TIME + 2), 2))

    def cell(self) -> Cell:
        return Cell(self.column(), None if self.one_in(6) else self.time(), self.choice(VALUES))

    def some(self, **choices: object) -> dict[str, Any]:
        return {name: value for name, value in choices.items() if self.one_in(3)}

    def path(self, columns: list[bytes], times: list[int], **query: object) -> str:
        key = self.choice(KEYS)
        names = [key, *columns]
        if key not in TEXT_KEYS or self.one_in(8):
            names, query["e"] = [base64.urlsafe_b64encode(name).rstrip(b"=") for name in names], "b64"
        row, *listed = map(quote_plus, names)
        return "/".join([row, ",".join(listed), ",".join(map(str, times))]).rstrip("/") + "?" + urlencode(query)

    def write(self, path: str, rows: Rows) -> Request:
        form = self.form()
        return Request(self.choice(["PUT", "POST"]), path, {"Content-Type": form}, write_rows(form, rows))

    def put(self) -> Request:
        keys = self.sample(KEYS, self.randint(1, 3))
        return self.write("any", [(key, [self.cell() for _ in range(self.randint(1, 4))]) for key in keys])

    def raw_put(self) -> Request:
        headers = {"Content-Type": RAW} | ({} if self.one_in(3) else {"X-Timestamp": str(self.time())})
        return Request("PUT", self.path([self.column()], []), headers, self.choice(VALUES))

    def delete(self) -> Request:
        return Request("DELETE", self.path(self.columns(), [] if self.one_in(5) else [self.time()]))

    def check(self) -> Request:
        kind, expected = self.choice(["put", "delete"]), Cell(self.column(), None, self.choice([b"", *VALUES[:3]]))
        if kind == "put":
            expected = expected._replace(column=expected.column + b"a" * expected.column.endswith(b":"))
            cells = [self.cell()._replace(column=expected.column)] + [self.cell() for _ in range(self.randrange(2))]
        else:
            cells = [Cell(name, None, b"") for name in dict.fromkeys(self.columns())]
        return self.write(f"any?check={kind}", [(self.choice(KEYS), [*cells, expected])])

    def accumulate(self) -> Request:
        if self.one_in(2):
            cell = Cell(self.choice([b"f:n", b"g:n"]), None, str(self.randint(-5, 500)).encode())
            return self.write("any?check=increment", [(self.choice(KEYS), [cell])])
        cells = [Cell(name, None, self.choice(VALUES)) for name in dict.fromkeys([self.column(), self.column()])]
        request = self.write("any?check=append" + self.choice(["", "&rr=true"]), [(self.choice(KEYS), cells)])
        request.headers["Accept"] = self.form()
        return request

    def read_times(self) -> list[int]:
        return self.choice([[], [], [self.time()], self.times()])

    def get(self) -> Request:
        path = self.path(self.columns(), self.read_times(), **self.some(v=self.randint(1, 4)))
        return Request("GET", path, {"Accept": self.form()})

    def raw_get(self) -> Request:
        """Never with */*, to which some runs of HBase answer with XML."""
        columns = self.choice([[self.column()], self.columns()])
        return Request("GET", self.path(columns, self.read_times()), {"Accept": RAW})

    def range_get(self) -> Request:
        ends = ",".join(map(quote_plus, sorted(self.choices(TEXT_KEYS, k=2))))
        columns = ",".join(map(quote_plus, self.columns() or FAMILIES))
        path = f"{self.choice([ends, self.choice('abrz') + '*'])}/{columns}?v={self.randint(1, 3)}"
        return Request("GET", path, {"Accept": self.form()})

    def multi_get(self) -> Request:
        query = [("row", quote_plus(key)) for key in self.choices(TEXT_KEYS, k=self.randint(1, 5))]
        query += self.some(v=self.randint(1, 4), filter=self.filter_text()).items()
        columns = [name for name in self.columns() if b"," not in name]
        path = f"multiget/{','.join(map(quote_plus, columns))}".rstrip("/")
        return Request("GET", f"{path}?{urlencode(query)}", {"Accept": self.form()})

    def scan(self) -> Request:
        backwards, (since, until) = self.one_in(4), self.times()
        start, stop = sorted(self.choices(TEXT_KEYS, k=2), reverse=backwards)
        query = self.some(startrow=start, endrow=stop, starttime=since, endtime=until, maxversions=self.randint(1, 4))
        query |= self.some(limit=self.randint(1, 6)) | {"column": self.columns(), "reversed": str(backwards).lower()}
        if not backwards:
            query |= self.choice([{}, {"filter": self.filter_text()}, self.some(batchsize=self.randint(1, 3))])
        prefix = "" if backwards or "filter" in query else self.choice(["", "", "a", "b", "r"])
        return Request("GET", f"{prefix}*?{urlencode(query, doseq=True)}", {"Accept": self.form()}, is_framed=True)

    def scanner(self) -> Request:
        (start, stop), (since, until), form = sorted(self.choices(KEYS, k=2)), self.times(), self.form()
        settings = self.some(startRow=start, endRow=stop, startTime=since, endTime=until, batch=self.randint(1, 20))
        settings |= self.some(maxVersions=self.randint(1, 3), caching=self.randint(1, 5)) | {"column": self.columns()}
        if not self.one_in(3):
            settings["filter"] = json.dumps(self.filter_json())
        caps = (urlencode(self.some(n=self.randint(1, 3), c=self.randint(1, 9))) for _ in range(self.randrange(3)))
        reads = [(cap, self.choice([self.form(), RAW])) for cap in caps] + [("c=9999", self.form())] * 2
        return Request("POST", "scanner", {"Content-Type": form}, write_scanner(form, settings), reads)

    def filter_text(self, depth: int = 0) -> str:
        op, word = self.choice(list(OPERATORS.values())), self.choice(["a", "b", "1", "one"])
        if depth < 1 and self.one_in(3):
            return f"{self.filter_text(1)} {self.choice(['AND', 'OR'])} {self.filter_text(1)}"
        return self.choice(
            [
                f"{self.choice(['Row', 'Qualifier', 'Value'])}Filter({op}, 'binary:{word}')",
                f"{self.choice(['', '' if self.has_empty_qualifier else 'Column'])}PrefixFilter('{word}')",
                "ValueFilter(=, 'substring:o')",
                "KeyOnlyFilter()",
                f"SingleColumnValueFilter('f', 'a', {op}, 'binary:{word}', true, true)",
            ]
        )

    def comparison(self, operands: list[bytes]) -> dict[str, Any]:
        if not self.one_in(3):
            kind = self.choice(["BinaryComparator", "BinaryPrefixComparator"])
            return {
                "op": self.choice(list(OPERATORS)),
                "comparator": {"type": kind, "value": b64(self.choice(operands))},
            }
        comparators = [
            {"type": "SubstringComparator", "value": self.choice("aot")},
            {"type": "RegexStringComparator", "value": self.choice(["^a", "[0-9]$", "o.e"])},
            {"type": "BitComparator", "value": b64(b"\x01"), "op": self.choice(["AND", "OR", "XOR"])},
            {"type": "NullComparator"},
        ]
        return {"op": self.choice(["EQUAL", "NOT_EQUAL"]), "comparator": self.choice(comparators)}

    def filter_json(self, depth: int = 0) -> dict[str, Any]:
        if depth < 2 and self.one_in(4):
            members = [self.filter_json(depth + 1) for _ in range(self.randint(1, 3))]
            return {"type": "FilterList", "op": self.choice(["MUST_PASS_ALL", "MUST_PASS_ONE"]), "filters": members}
        key, (low, high) = b64(self.choice(KEYS)), map(b64, sorted(self.sample(QUALIFIERS[1:], 2)))
        column = {"family": b64(self.choice(FAMILIES)), "qualifier": low}
        flags = self.some(ifMissing=self.one_in(2), latestVersion=self.one_in(2))
        kinds: dict[str, dict[str, Any]] = {
            "Row": self.comparison(KEYS),
            "Family": self.comparison(FAMILIES),
            "Qualifier": self.comparison(QUALIFIERS),
            "Value": self.comparison(VALUES),
            "Prefix": {"value": key},
            "ColumnPrefix": {"value": low},
            # HBase misses columns if one prefix begins another.
            "MultipleColumnPrefix": {"prefixes": [b64(self.choice([b"a", b"ab"])), b64(self.choice([b"b", b"c"]))]},
            "ColumnRange": {"minColumn": low, "maxColumn": high}
            | {"minColumnInclusive": self.one_in(2), "maxColumnInclusive": self.one_in(2)},
            "KeyOnly": {},
            "Timestamps": {"timestamps": self.times()},
        }
        if depth == 0:
            start, stop = map(b64, sorted(self.sample(KEYS, 2)))
            ends = {"startRowInclusive": self.one_in(2), "stopRowInclusive": self.one_in(2)}
            inner = [{"type": "ValueFilter"} | self.comparison(VALUES)]
            kinds |= {
                "FirstKeyOnly": {},
                "InclusiveStop": {"value": key},
                "Page": {"value": str(self.randint(1, 4))},
                "ColumnPagination": {"limit": self.randint(1, 3), "offset": self.randrange(3)},
                "SingleColumnValue": column | flags | self.comparison(VALUES),
                "SingleColumnValueExclude": column | flags | self.comparison(VALUES),
                "DependentColumn": column | {"dropDependentColumn": self.one_in(2)} | self.comparison(VALUES),
                "MultiRowRange": {"ranges": [{"startRow": start, "stopRow": stop} | ends]},
                "FuzzyRow": {"fuzzyKeys": [{"key": b64(self.choice([b"a?", b"b?"])), "mask": b64(b"\x00\x01")}]},
                "RandomRow": {"chance": self.choice([-1.0, 2.0])},
                "Skip": {"filters": inner},
                "WhileMatch": {"filters": inner},
            }
        kind = self.choice([kind for kind in kinds if not (self.has_empty_qualifier and kind in LEAPING)])
        return {"type": f"{kind}Filter"} | kinds[kind]

    def mistake(self) -> Request:
        wants_json, cell = {"Accept": JSON}, self.cell()
        request = self.choice(
            [
                Request("GET", "a/absent:q", wants_json),
                Request("GET", "a/f/never", wants_json),
                Request("GET", "a", {"Accept": "image/png"}),
                Request("GET", "scanner/1", wants_json),
                Request("GET", "*?filter=Broken(", wants_json),
                Request("DELETE", "scanner/1"),
                Request("DELETE", "a/absent"),
                Request("PUT", "a/f:a", {"Content-Type": "text/plain"}, b"x"),
                Request("PUT", "a", {"Content-Type": RAW}, b"x"),
                Request("PUT", "a", {"Content-Type": self.choice([JSON, XML])}, b"<{"),
                Request("PUT", "scanner", {"Content-Type": JSON}, b'{"filter":"{}"}'),
                self.write("a", [(b"a", [cell]), (b"b", [cell._replace(column=b"f")])]),
                self.write("a", [(b"a", [cell._replace(column=b"absent:q")])]),
                self.write("a?check=put", [(b"a", [cell])]),
                self.write("a?check=twice", [(b"a", [cell])]),
                self.write("a?check=increment", [(b"a", [Cell(b"f:n", None, b"one")])]),
            ]
        )
        request.is_mistake = True
        return request
