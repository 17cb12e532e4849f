import java.util.*;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.client.coprocessor.AggregationClient;
import org.apache.hadoop.hbase.client.coprocessor.LongColumnInterpreter;
import org.apache.hadoop.hbase.quotas.QuotaSettingsFactory;
import org.apache.hadoop.hbase.quotas.ThrottleType;
import org.apache.hadoop.hbase.replication.ReplicationPeerConfig;
import org.apache.hadoop.hbase.security.access.*;

/**
 * Every method of HBase's RPC, by every kind of caller, as e2e/clients/access does for the other protocols. Each rule
 * names the methods that its call makes. Usage: Access ADDRESS FOLDER FORGED_PEM
 */
public final class Access {
  private enum Need { IDENTITY, SOME_RIGHT, FAMILY, SOME_FAMILY, MORE }

  private static final TableName NAME = TableName.valueOf("java");
  private static final byte[] ROW = Common.bytes("r");
  private static final String SECRET = "classified";
  private static final Pattern DENIAL = Pattern.compile("insufficient permissions|namespace default does not exist");
  /** What the client makes of a table that it does not find in hbase:meta. */
  private static final Pattern HIDDEN = Pattern.compile("TableNotFoundException|UnknownRegionException");
  private static final Pattern UNKNOWN = Pattern.compile("needs a client certificate|SSLHandshakeException");
  private static int outcomes;
  private static int wrong;

  /** Null for one whom the server does not know. */
  private final String rights;
  private final Configuration configuration;
  private final RegionInfo region;
  private final ServerName server;
  private Connection connection;
  private byte[] family;

  private Access(String address, String rights, String pem, HRegionLocation location) {
    this.rights = rights;
    configuration = configuration(address, pem);
    region = location.getRegion();
    server = location.getServerName();
  }

  private static Configuration configuration(String address, String pem) {
    Configuration configuration = Common.configuration(address);
    configuration.setInt("hbase.client.retries.number", 1);
    configuration.setInt("hbase.client.pause", 10);
    configuration.setInt("hbase.ipc.client.failed.servers.expiry", -1);
    if (pem != null) {
      configuration.set("hbase.rpc.tls.keystore.location", pem);
    }
    return configuration;
  }

  public static void main(String[] arguments) throws Exception {
    HRegionLocation location;
    try (var full = ConnectionFactory.createConnection(configuration(arguments[0], arguments[1] + "/full.pem"))) {
      location = full.getRegionLocator(NAME).getRegionLocation(ROW);
    }
    new Access(arguments[0], null, null, location).tryAll();
    new Access(arguments[0], null, arguments[2], location).tryAll();
    for (String user : List.of("nobody", "family", "full")) {
      new Access(arguments[0], user, arguments[1] + "/" + user + ".pem", location).tryAll();
    }
    System.out.println(outcomes + " outcomes, " + wrong + " wrong");
    System.exit(Math.min(wrong, 1));
  }

  private Connection connection() throws Exception {
    return connection = connection != null ? connection : ConnectionFactory.createConnection(configuration);
  }

  private Admin admin() throws Exception {
    return connection().getAdmin();
  }

  private Table table() throws Exception {
    return connection().getTable(NAME);
  }

  private Put put() {
    return new Put(ROW).addColumn(family, Common.Q, ROW);
  }

  private static List<String> cells(Iterable<Result> rows) {
    List<String> cells = new ArrayList<>();
    rows.forEach(row -> Arrays.stream(row.rawCells()).map(Common::show).forEach(cells::add));
    return cells;
  }

  private void tryAll() {
    rule("GetClusterId GetBootstrapNodes GetMetaRegionLocations", Need.IDENTITY, () -> admin().tableExists(NAME));
    rule("GetActiveMaster GetMasters IsMasterRunning GetClusterStatus", Need.IDENTITY, () -> admin().getClusterMetrics());
    rule("GetTableNames", Need.IDENTITY, () -> List.of(admin().listTableNames()));
    rule("GetTableDescriptors", Need.IDENTITY, () -> admin().listTableDescriptors());
    rule("ListTableNamesByNamespace", Need.IDENTITY, () -> List.of(admin().listTableNamesByNamespace("default")));
    rule("ListTableDescriptorsByNamespace", Need.IDENTITY, () -> admin().listTableDescriptorsByNamespace(Common.bytes("default")));
    rule("ListTableNamesByState", Need.IDENTITY, () -> admin().listTableNamesByState(true));
    rule("ListTableDescriptorsByState", Need.IDENTITY, () -> admin().listTableDescriptorsByState(true));
    rule("ListNamespaces", Need.IDENTITY, () -> List.of(admin().listNamespaces()));
    rule("ListNamespaceDescriptors", Need.IDENTITY, () -> List.of(admin().listNamespaceDescriptors()));
    rule("GetCompletedSnapshots", Need.IDENTITY, () -> admin().listSnapshots());
    rule("IsMasterInMaintenanceMode", Need.IDENTITY, () -> admin().isMasterInMaintenanceMode());
    rule("IsNormalizerEnabled", Need.IDENTITY, () -> admin().isNormalizerEnabled());
    rule("IsCleanerChoreEnabled", Need.IDENTITY, () -> admin().isCleanerChoreEnabled());
    rule("IsSnapshotCleanupEnabled", Need.IDENTITY, () -> admin().isSnapshotCleanupEnabled());
    rule("IsCatalogJanitorEnabled", Need.IDENTITY, () -> admin().isCatalogJanitorEnabled());
    rule("IsRpcThrottleEnabled", Need.IDENTITY, () -> admin().isRpcThrottleEnabled());
    // These only read a switch.
    rule("Normalize", Need.IDENTITY, () -> admin().normalize());
    rule("RunCleanerChore", Need.IDENTITY, () -> admin().runCleanerChore());
    rule("RunCatalogScan", Need.IDENTITY, () -> admin().runCatalogJanitor());
    rule("GetProcedures", Need.IDENTITY, () -> admin().getProcedures());
    rule("GetLocks", Need.IDENTITY, () -> admin().getLocks());
    rule("AbortProcedure", Need.IDENTITY, () -> admin().abortProcedure(1, true));
    ReplicationPeerConfig peer = ReplicationPeerConfig.newBuilder().setClusterKey("127.0.0.1:1:/hbase").build();
    command("AddReplicationPeer", () -> admin().addReplicationPeer("java", peer, false));
    rule("ListReplicationPeers", Need.MORE, () -> admin().listReplicationPeers());
    rule("IsReplicationPeerModificationEnabled", Need.IDENTITY, () -> admin().isReplicationPeerModificationEnabled());
    rule("IsReplicationPeerEnabled", Need.MORE, () -> admin().isReplicationPeerEnabled("java"));
    rule("GetReplicationPeerConfig", Need.MORE, () -> admin().getReplicationPeerConfig("java"));
    command("UpdateReplicationPeerConfig", () -> admin().updateReplicationPeerConfig("java", peer));
    command("EnableReplicationPeer", () -> admin().enableReplicationPeer("java"));
    command("DisableReplicationPeer", () -> admin().disableReplicationPeer("java"));
    command("RemoveReplicationPeer", () -> admin().removeReplicationPeer("java"));
    rule("GetQuotaStates", Need.IDENTITY, () -> admin().getCurrentSpaceQuotaSnapshot(NAME));
    rule("GetSpaceQuotaRegionSizes", Need.IDENTITY, () -> admin().getSpaceQuotaTableSizes());
    rule("IsBalancerEnabled", Need.IDENTITY, () -> admin().isBalancerEnabled());
    rule("IsSplitOrMergeEnabled", Need.IDENTITY, () -> admin().isSplitEnabled());
    rule("ListDecommissionedRegionServers", Need.IDENTITY, () -> admin().listDecommissionedRegionServers());
    rule("GetOnlineRegion", Need.IDENTITY, () -> admin().getRegions(server));
    rule("GetRegionLoad", Need.IDENTITY, () -> admin().getRegionMetrics(server));
    rule("getSecurityCapabilities", Need.IDENTITY, () -> admin().getSecurityCapabilities());
    rule("GetUserPermissions", Need.IDENTITY, () -> admin().getUserPermissions(GetUserPermissionsRequest.newBuilder(NAME).build()));
    Permission reading = Permission.newBuilder(NAME).withFamily(Common.G).withActions(Permission.Action.READ).build();
    rule("HasUserPermissions", Need.IDENTITY, done(() -> Common.same(admin().hasUserPermissions(List.of(reading)), List.of("full".equals(rights)))));

    rule("GetTableDescriptors", Need.SOME_RIGHT, () -> admin().getDescriptor(NAME));
    rule("GetSchemaAlterStatus", Need.SOME_RIGHT, () -> admin().getAlterStatus(NAME));
    rule("GetNamespaceDescriptor", Need.SOME_RIGHT, () -> admin().getNamespaceDescriptor("default"));
    rule("getLastMajorCompactionTimestamp", Need.SOME_RIGHT, () -> admin().getLastMajorCompactionTimestamp(NAME));
    rule("getLastMajorCompactionTimestampForRegion", Need.SOME_RIGHT, () -> admin().getLastMajorCompactionTimestampForRegion(region.getRegionName()));
    rule("GetRegionInfo", Need.SOME_RIGHT, () -> admin().getCompactionStateForRegion(region.getRegionName()));

    rule("Get", Need.FAMILY, () -> table().get(new Get(ROW).addFamily(family)));
    rule("Get", Need.SOME_FAMILY, () -> cells(List.of(table().get(new Get(ROW)))));
    rule("Scan", Need.FAMILY, () -> cells(table().getScanner(family)));
    rule("Scan", Need.SOME_FAMILY, () -> cells(table().getScanner(new Scan())));
    rule("Mutate", Need.FAMILY, done(() -> table().put(put())));
    rule("Mutate", Need.FAMILY, () -> table().incrementColumnValue(ROW, family, ROW, 1));
    rule("Mutate", Need.FAMILY, () -> table().append(new Append(ROW).addColumn(family, Common.Q, ROW)));
    rule("Mutate", Need.FAMILY, done(() -> table().delete(new Delete(ROW).addColumns(family, Common.Q))));
    rule("Mutate", Need.FAMILY, () -> table().checkAndMutate(CheckAndMutate.newBuilder(ROW).ifNotExists(family, Common.Q).build(new Put(ROW).addColumn(Common.F, Common.Q, ROW))));
    rule("Multi", Need.FAMILY, done(() -> table().put(List.of(put(), put()))));
    rule("Multi", Need.FAMILY, () -> table().mutateRow(RowMutations.of(List.of(put()))));
    rule("Multi", Need.SOME_FAMILY, () -> cells(List.of(table().get(List.of(new Get(ROW), new Get(ROW))))));
    rule("ExecService", Need.FAMILY, () -> Extensions.call(() -> new AggregationClient(connection()).rowCount(table(), new LongColumnInterpreter(), new Scan().addFamily(family))));
    rule("ExecService", Need.FAMILY, () -> Extensions.mutateRows(table(), List.of(put())));

    command("Mutate", () -> table().delete(new Delete(ROW)));
    command("Grant", () -> admin().grant(new UserPermission("other", reading), false));
    command("Revoke", () -> admin().revoke(new UserPermission("other", reading)));
    command("SetQuota", () -> admin().setQuota(QuotaSettingsFactory.throttleUser("other", ThrottleType.REQUEST_NUMBER, 1, TimeUnit.SECONDS)));
    command("Balance", () -> admin().balance());
    command("SetBalancerRunning", () -> admin().balancerSwitch(true, false));
    command("SetNormalizerRunning", () -> admin().normalizerSwitch(true));
    command("SetCleanerChoreRunning", () -> admin().cleanerChoreSwitch(true));
    command("SwitchSnapshotCleanup", () -> admin().snapshotCleanupSwitch(true, false));
    command("EnableCatalogJanitor", () -> admin().catalogJanitorSwitch(true));
    command("CompactionSwitch", () -> admin().compactionSwitch(true, List.of(server.toString())));
    command("ClearRegionBlockCache", () -> rethrow(admin().clearBlockCache(NAME).getExceptions().values()));
    command("GetLogEntries", () -> admin().getLogEntries(Set.of(server), "SLOW_LOG", ServerType.REGION_SERVER, 1, Map.of()));
    command("ClearSlowLogsResponses", () -> admin().clearSlowLogResponses(Set.of(server)));
    command("SetSplitOrMergeEnabled", () -> admin().splitSwitch(true, false));
    ServerName absent = ServerName.valueOf("127.0.0.1", 1, 1);
    command("DecommissionRegionServers", () -> admin().decommissionRegionServers(List.of(absent), false));
    command("RecommissionRegionServer", () -> admin().recommissionRegionServer(absent, List.of()));
    command("FlushTable ExecProcedure IsProcedureDone", () -> admin().flush(NAME));
    command("ExecProcedureWithRet", () -> admin().execProcedureWithReturn("flush-table-proc", NAME.getNameAsString(), Map.of()));
    command("FlushRegion", () -> admin().flushRegion(region.getRegionName()));
    command("CompactRegion", () -> admin().compactRegion(region.getRegionName()));
    command("MoveRegion", () -> admin().move(region.getEncodedNameAsBytes()));
    byte[][] twice = {region.getEncodedNameAsBytes(), region.getEncodedNameAsBytes()};
    command("MergeTableRegions", () -> admin().mergeRegionsAsync(twice, false).get());
    command("SplitRegion getProcedureResult", () -> admin().splitRegionAsync(region.getRegionName(), ROW).get());
    command("TruncateRegion", () -> admin().truncateRegion(region.getRegionName()));
    NamespaceDescriptor namespace = NamespaceDescriptor.create("made").build();
    command("CreateNamespace", () -> admin().createNamespace(namespace));
    command("ModifyNamespace", () -> admin().modifyNamespace(NamespaceDescriptor.create("default").build()));
    command("DeleteNamespace", () -> admin().deleteNamespace("made"));
    command("CreateTable", () -> admin().createTable(Common.table(TableName.valueOf("made_in_java")).build()));
    command("AddColumn", () -> admin().addColumnFamily(NAME, ColumnFamilyDescriptorBuilder.of("h")));
    command("ModifyColumn", () -> admin().modifyColumnFamily(NAME, ColumnFamilyDescriptorBuilder.of("g")));
    command("DeleteColumn", () -> admin().deleteColumnFamily(NAME, Common.bytes("h")));
    command("ModifyTable", () -> admin().modifyTable(Common.table(NAME).build()));
    command("Snapshot IsSnapshotDone", () -> admin().snapshot("of_java", NAME));
    command("RestoreSnapshot", () -> admin().cloneSnapshot("of_java", TableName.valueOf("cloned_in_java")));
    command("DeleteSnapshot", () -> admin().deleteSnapshot("of_java"));
    command("EnableTable", () -> admin().enableTable(NAME));
    command("DisableTable", () -> admin().disableTable(NAME));
    command("truncateTable", () -> admin().truncateTable(TableName.valueOf("disabled_java"), false));
    command("DeleteTable", () -> admin().deleteTable(NAME));
  }

  private static void rethrow(Collection<Throwable> failures) throws Exception {
    if (!failures.isEmpty()) {
      throw new Exception(failures.iterator().next());
    }
  }

  private static Callable<Object> done(Common.Action action) {
    return () -> {
      action.run();
      return "";
    };
  }

  private void command(String methods, Common.Action action) {
    rule(methods, Need.MORE, done(action));
  }

  private void rule(String methods, Need need, Callable<Object> call) {
    for (byte[] tried : need == Need.FAMILY ? List.of(Common.F, Common.G) : List.of(Common.F)) {
      family = tried;
      String outcome = "done";
      StringBuilder answer = new StringBuilder();
      try {
        answer.append(call.call());
      } catch (Exception thrown) {
        for (Throwable cause = thrown; cause != null; cause = cause.getCause()) {
          answer.append(cause);
        }
        boolean isHidden = "nobody".equals(rights) && HIDDEN.matcher(answer).find();
        outcome = isHidden || DENIAL.matcher(answer).find() ? "denied" : UNKNOWN.matcher(answer).find() ? "unknown" : "failed";
      }
      boolean showsSecret = answer.indexOf(SECRET) >= 0;
      boolean showsRight = "full".equals(rights) ? showsSecret || need != Need.SOME_FAMILY : !showsSecret;
      outcomes++;
      if (!showsRight || !expected(need).contains(outcome)) {
        wrong++;
        System.out.printf("%s on %c by %s: %s %.1000s%n", methods, family[0], rights, outcome, answer.toString().replace('\n', ' '));
      }
    }
  }

  private List<String> expected(Need need) {
    if (rights == null) {
      return List.of("unknown");
    }
    if (rights.equals("full")) {
      return need == Need.MORE ? List.of("done", "failed") : List.of("done");
    }
    boolean byFamily = need != Need.MORE && (need != Need.FAMILY || family == Common.F);
    return List.of(need == Need.IDENTITY || (rights.equals("family") && byFamily) ? "done" : "denied");
  }
}
