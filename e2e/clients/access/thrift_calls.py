"""Every method of both Thrift APIs. An argument's name says what to give it."""

from apis import connect, one, parse_address, two
from thriftpy2.thrift import TException
from thriftpy2.transport import TTransportException

from rules import Need, Outcome, outcome_of

LATE = 1 << 62
RULES = {
    1: {
        Need.IDENTITY: "getTableNames getTableNamesWithIsTableEnabled scannerClose getThriftServerType getClusterId",
        Need.SOME_RIGHT: "isTableEnabled getColumnDescriptors getTableRegions getRegionInfo",
        Need.FAMILY: """get getVer getVerTs getRowWithColumns getRowWithColumnsTs getRowsWithColumns
            getRowsWithColumnsTs scannerOpenWithScan scannerOpen scannerOpenTs scannerOpenWithStop
            scannerOpenWithStopTs scannerOpenWithPrefix scannerGet scannerGetList mutateRow mutateRowTs
            mutateRows mutateRowsTs checkAndPut atomicIncrement increment incrementRows append deleteAll deleteAllTs""",
        Need.SOME_FAMILY: "getRow getRowTs getRows getRowsTs",
        Need.MORE: "deleteAllRow deleteAllRowTs createTable compact majorCompact enableTable disableTable deleteTable",
    },
    2: {
        Need.IDENTITY: """getTableNamesByPattern getTableNamesByNamespace getTableDescriptorsByPattern
            getTableDescriptorsByNamespace listNamespaces listNamespaceDescriptors closeScanner getThriftServerType
            getClusterId""",
        Need.SOME_RIGHT: """tableExists isTableEnabled isTableDisabled isTableAvailable isTableAvailableWithSplit
            getTableDescriptor getTableDescriptors getRegionLocation getAllRegionLocations getNamespaceDescriptor""",
        Need.FAMILY: """get exists existsAll openScanner getScannerRows getScannerResults put putMultiple
            deleteSingle deleteMultiple increment append mutateRow checkAndPut checkAndDelete checkAndMutate""",
        Need.SOME_FAMILY: "getMultiple",
        Need.MORE: """createTable modifyTable addColumnFamily modifyColumnFamily deleteColumnFamily createNamespace
            modifyNamespace deleteNamespace enableTable disableTable truncateTable deleteTable""",
    },
}


def arguments_1(method, table, family, client):
    column = family + b":q"
    put, add = one.Mutation(column=column, value=b"v"), one.TIncrement(table, b"r", family + b":n", 1)
    return {
        **dict.fromkeys(["tableName", "tableNameOrRegionName"], table),
        **dict.fromkeys(["startRow", "startAndPrefix"], b"r"),
        **dict.fromkeys(["numVersions", "nbRows"], 1),
        "row": table + b",r,99999999999999" if method == "getRegionInfo" else b"r",
        "column": add.column if method == "atomicIncrement" else column,
        "value": 1 if method == "atomicIncrement" else b"v",
        "timestamp": 1 if method.startswith("mutate") else LATE,
        "id": lambda: client.scannerOpen(table, b"", [family], {}),
        "rows": [b"r"],
        "stopRow": b"s",
        "columns": [family],
        "attributes": {},
        "scan": one.TScan(columns=[family]),
        "mput": put,
        "mutations": [put],
        "rowBatches": [one.BatchMutation(b"r", [put])],
        "increment": add,
        "increments": [add],
        "append": one.TAppend(table, b"r", [column], [b"v"]),
        "columnFamilies": [one.ColumnDescriptor(b"f")],
    }


def arguments_2(method, table, family, client):
    name, new_family = two.TTableName(b"default", table), two.TColumnFamilyDescriptor(b"h")
    get, scan = two.TGet(b"r", [two.TColumn(family)]), two.TScan(columns=[two.TColumn(family)])
    put, delete = two.TPut(b"r", [two.TColumnValue(family, b"q", b"v")]), two.TDelete(b"r", [two.TColumn(family, b"q")])
    return {
        **dict.fromkeys(["trowMutations", "rowMutations"], two.TRowMutations(b"r", [two.TMutation(put=put)])),
        **dict.fromkeys(["preserveSplits", "includeSysTables", "reload"], False),
        "table": name if method == "getTableDescriptor" else table,
        "column": b"h" if method == "deleteColumnFamily" else new_family,
        "name": "made" if method == "deleteNamespace" else "default",
        "tgets": [two.TGet(b"r") if method == "getMultiple" else get],
        "scannerId": lambda: client.openScanner(table, scan),
        "tableName": two.TTableName(b"default", b"disabled") if method == "truncateTable" else name,
        "tables": [name],
        "tget": get,
        "tscan": scan,
        "numRows": 1,
        "tput": put,
        "tputs": [put],
        "tdelete": delete,
        "tdeletes": [delete],
        "tincrement": two.TIncrement(b"r", [two.TColumnIncrement(family, b"n")]),
        "tappend": two.TAppend(b"r", put.columnValues),
        "row": b"r",
        "family": family,
        "qualifier": b"q",
        "value": b"v",
        "compareOp": two.TCompareOp.EQUAL,
        "desc": two.TTableDescriptor(name, [two.TColumnFamilyDescriptor(b"f")]),
        "splitKeys": [],
        "regex": ".*",
        "namespaceDesc": two.TNamespaceDescriptor("default" if method == "modifyNamespace" else "made"),
    }


def calls(version, address, table):
    service, arguments = (one.Hbase, arguments_1) if version == 1 else (two.THBaseService, arguments_2)

    def send(method, caller, family):
        client = connect(version, parse_address(address), tls=caller.tls())
        known = arguments(method, table.encode(), family, client)
        try:
            wanted = [known[field[1]] for field in getattr(service, f"{method}_args").thrift_spec.values()]
            answer = getattr(client, method)(*(it() if callable(it) else it for it in wanted))
            # As in HBase, a scanner reads nothing until it is asked for rows.
            if method.startswith(("scannerOpen", "openScanner")):
                answer = client.scannerGet(answer) if version == 1 else client.getScannerRows(answer)
            return Outcome.DONE, repr(answer).encode()
        except (OSError, TTransportException) as error:
            return Outcome.UNKNOWN_CALLER if caller.name == "forger" else Outcome.FAILED, repr(error).encode()
        except TException as error:
            return outcome_of(str(error.message)), repr(error).encode()
        finally:
            client.close()

    return service.thrift_services, {
        method: (need, lambda caller, family, method=method: send(method, caller, family))
        for need, methods in RULES[version].items()
        for method in methods.split()
    }
