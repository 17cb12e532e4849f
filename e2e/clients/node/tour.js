// A tour with hbase-rpc-client. Usage: node tour.js QUORUM TABLE, where the table has the family f and is empty.
"use strict";

const { promisify } = require("node:util");
const hbase = require("hbase-rpc-client");

async function main([quorum, table]) {
  const client = hbase({ zookeeperHosts: [quorum], zookeeperRoot: "/hbase" });
  const call = (method, ...rest) => promisify(client[method].bind(client))(table, ...rest);
  const put = (row, value) => {
    const made = new hbase.Put(row);
    made.add("f", "q", value);
    return made;
  };
  const keys = async (start) => {
    const scanner = client.getScanner(table, start);
    return (await promisify(scanner.toArray.bind(scanner))()).map((row) => row.row).join("");
  };

  await call("put", put("a", "in a"));
  await call("mput", [put("b", "in b"), put("x", "in x")]);
  console.log(`${(await call("get", new hbase.Get("a"))).cols["f:q"].value}`);
  console.log((await call("checkAndPut", "b", "f", "q", "in b", put("b", "new"))).processed);
  console.log(await keys("a"));
  await call("delete", new hbase.Delete("b"));
  console.log(await keys("b"));
}

main(process.argv.slice(2)).then(
  // The client has no way to close its connections.
  () => process.exit(0),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
