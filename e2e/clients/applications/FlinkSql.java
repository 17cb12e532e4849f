import java.util.Set;
import java.util.TreeSet;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;

/** Flink sinks rows into the table `cities`, with the family f, scans it, and looks rows up. Usage: FlinkSql QUORUM */
public final class FlinkSql {
  private FlinkSql() {}

  private static void show(TableEnvironment flink, String query) {
    Set<String> rows = new TreeSet<>();
    flink.executeSql(query).collect().forEachRemaining(row -> rows.add(row.toString()));
    System.out.println(rows);
  }

  public static void main(String[] arguments) throws Exception {
    TableEnvironment flink = TableEnvironment.create(EnvironmentSettings.inStreamingMode());
    flink.getConfig().set("parallelism.default", "2").set("rest.bind-address", "127.0.0.1");
    flink.executeSql("CREATE TABLE cities (code STRING, f ROW<name STRING, runways INT>, PRIMARY KEY (code) NOT ENFORCED)"
        + " WITH ('connector' = 'hbase-2.2', 'table-name' = 'cities', 'zookeeper.quorum' = '" + arguments[0] + "')");
    flink.executeSql("INSERT INTO cities SELECT code, ROW(name, runways)"
        + " FROM (VALUES ('AMS', 'Amsterdam', 6), ('LHR', 'London', 2), ('ZRH', 'Zurich', 3)) AS given (code, name, runways)").await();
    show(flink, "SELECT code, f.name FROM cities WHERE f.runways > 2");
    flink.executeSql("CREATE VIEW flights AS SELECT code, PROCTIME() AS now FROM (VALUES ('LHR'), ('XXX'), ('ZRH')) AS given (code)");
    for (String async : new String[] {"false", "true"}) {
      show(flink, "SELECT flights.code, c.f.runways FROM flights LEFT JOIN cities /*+ OPTIONS('lookup.async' = '" + async + "') */"
          + " FOR SYSTEM_TIME AS OF flights.now AS c ON flights.code = c.code");
    }
    System.exit(0);
  }
}
