import org.apache.tinkerpop.gremlin.process.traversal.dsl.graph.GraphTraversalSource;
import org.apache.tinkerpop.gremlin.structure.Vertex;
import org.janusgraph.core.JanusGraph;
import org.janusgraph.core.JanusGraphFactory;
import org.janusgraph.core.PropertyKey;
import org.janusgraph.core.schema.JanusGraphManagement;

/** JanusGraph loads a ring of vertices with chords, opens it again, and traverses it. Usage: Graph QUORUM */
public final class Graph {
  private static final int VERTICES = 200;

  private Graph() {}

  private static JanusGraph open(String quorum) {
    String[] address = quorum.split(":");
    return JanusGraphFactory.build().set("storage.backend", "hbase").set("storage.hostname", address[0]).set("storage.port", address[1]).open();
  }

  public static void main(String[] arguments) throws Exception {
    try (JanusGraph graph = open(arguments[0])) {
      JanusGraphManagement schema = graph.openManagement();
      PropertyKey number = schema.makePropertyKey("number").dataType(Integer.class).make();
      schema.buildIndex("by_number", Vertex.class).addKey(number).unique().buildCompositeIndex();
      schema.commit();
      Vertex[] ring = new Vertex[VERTICES];
      for (int n = 0; n < VERTICES; n++) {
        ring[n] = graph.addVertex("number", n);
      }
      for (int n = 0; n < VERTICES; n++) {
        ring[n].addEdge("next", ring[(n + 1) % VERTICES]);
        ring[n].addEdge("double", ring[n * 2 % VERTICES]);
      }
      graph.tx().commit();
    }
    JanusGraph graph = open(arguments[0]);
    GraphTraversalSource g = graph.traversal();
    System.out.println(g.V().count().next() + " vertices, " + g.E().count().next() + " edges");
    System.out.println(g.V().has("number", 149).out("next").out("double").in("double").values("number").order().toList());
    g.V().has("number", 7).drop().iterate();
    graph.tx().commit();
    System.out.println(g.V().has("number", 6).out().values("number").toList());
    JanusGraphFactory.drop(graph);
    // Its pools keep threads of their own.
    System.exit(0);
  }
}
