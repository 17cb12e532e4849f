<project xmlns="http://maven.apache.org/POM/4.0.0">
  <!-- Cassandra's server. -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId>
  <artifactId>real-cassandra-server</artifactId>
  <version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.cassandra</groupId><artifactId>cassandra-all</artifactId><version>5.0.9</version></dependency>
  </dependencies>
</project>
