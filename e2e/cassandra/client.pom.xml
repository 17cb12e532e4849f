<project xmlns="http://maven.apache.org/POM/4.0.0">
  <!-- Cassandra's Java driver, and YCSB. -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId>
  <artifactId>real-cassandra-client</artifactId>
  <version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.cassandra</groupId><artifactId>java-driver-core</artifactId><version>4.19.4</version></dependency>
    <dependency><groupId>site.ycsb</groupId><artifactId>core</artifactId><version>0.17.0</version></dependency>
  </dependencies>
</project>
