import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import org.apache.hadoop.hbase.CompareOperator;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.filter.FilterList;
import org.apache.hadoop.hbase.filter.PrefixFilter;
import org.apache.hadoop.hbase.filter.SingleColumnValueFilter;
import org.apache.hadoop.hbase.rest.ProtobufMessageHandler;
import org.apache.hadoop.hbase.rest.client.Client;
import org.apache.hadoop.hbase.rest.client.Cluster;
import org.apache.hadoop.hbase.rest.client.Response;
import org.apache.hadoop.hbase.rest.model.*;
import org.apache.hadoop.hbase.util.Bytes;

/** HBase's own REST client and protobuf models, against HOST:PORT. It needs hbase-rest on the class path. */
public class RestTour {
  static final String PROTOBUF = "application/x-protobuf";
  static Client client;

  public static void main(String[] arguments) throws Exception {
    client = new Client(new Cluster().add(arguments[0]));
    NamespacesInstanceModel namespace = new NamespacesInstanceModel();
    namespace.addProperty("owner", "ada");
    expect(201, post("/namespaces/rest_tour", namespace).getCode());
    expect("ada", get("/namespaces/rest_tour", new NamespacesInstanceModel()).getProperties().get("owner"));
    expect(true, get("/namespaces", new NamespacesModel()).getNamespaces().contains("rest_tour"));

    TableSchemaModel schema = new TableSchemaModel();
    ColumnSchemaModel family = new ColumnSchemaModel();
    schema.setName("rest_tour:t");
    family.setName("f");
    family.__setVersions(4);
    schema.addColumnFamily(family);
    expect(201, post("/rest_tour:t/schema", schema).getCode());
    schema = get("/rest_tour:t/schema", new TableSchemaModel());
    expect(4, schema.getColumnFamily(0).__getVersions());
    expect(200, post("/rest_tour:t/schema", schema).getCode());
    expect("t", get("/namespaces/rest_tour/tables", new TableListModel()).get(0).getName());
    expect(1, get("/rest_tour:t/regions", new TableInfoModel()).getRegions().size());
    expect("0.0.3", get("/version", new VersionModel()).getRESTVersion());
    expect(false, get("/status/cluster", new StorageClusterStatusModel()).getLiveNodes().isEmpty());

    CellSetModel rows = new CellSetModel();
    for (String key : List.of("a1", "a2", "a3", "b1")) {
      RowModel row = new RowModel(key);
      row.addCell(new CellModel(Bytes.toBytes("f:q"), Bytes.toBytes(key.substring(1))));
      rows.addRow(row);
    }
    expect(200, post("/rest_tour:t/$multiput", rows).getCode());
    expect(List.of("a2"), keys(get("/rest_tour:t/a2/f:q", new CellSetModel())));
    expect(List.of("b1", "a1"), keys(get("/rest_tour:t/multiget/?row=b1&row=c&row=a1&v=1", new CellSetModel())));

    byte[] two = Bytes.toBytes("2");
    Scan scan = new Scan().setFilter(new FilterList(new PrefixFilter(Bytes.toBytes("a")),
        new SingleColumnValueFilter(Bytes.toBytes("f"), Bytes.toBytes("q"), CompareOperator.NOT_EQUAL, two)));
    String scanner = post("/rest_tour:t/scanner", ScannerModel.fromScan(scan)).getLocation();
    expect(List.of("a1"), keys(get(scanner + "?n=1", new CellSetModel())));
    expect(List.of("a3"), keys(get(scanner + "?n=5", new CellSetModel())));
    expect(204, client.get(scanner, PROTOBUF).getCode());
    expect(200, client.delete(scanner).getCode());

    expect(200, client.delete("/rest_tour:t/schema").getCode());
    expect(200, client.delete("/namespaces/rest_tour").getCode());
    System.out.println("ok");
  }

  static Response post(String path, ProtobufMessageHandler body) throws IOException {
    return client.post(path, PROTOBUF, body.createProtobufOutput());
  }

  static <T extends ProtobufMessageHandler> T get(String path, T model) throws IOException {
    Response response = client.get(path, PROTOBUF);
    expect(200, response.getCode());
    model.getObjectFromMessage(response.getBody());
    return model;
  }

  static List<String> keys(CellSetModel rows) {
    List<String> keys = new ArrayList<>();
    rows.getRows().forEach(row -> keys.add(Bytes.toString(row.getKey())));
    return keys;
  }

  static void expect(Object expected, Object actual) {
    if (!Objects.equals(expected, actual)) {
      throw new AssertionError("expected " + expected + ", and got " + actual);
    }
  }
}
