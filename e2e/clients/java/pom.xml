<project xmlns="http://maven.apache.org/POM/4.0.0">
  <!-- One release of HBase's stock Java client, chosen with -Dclient=ARTIFACT and -Dhbase=VERSION. -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>staffa</groupId>
  <artifactId>java-client</artifactId>
  <version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.hbase</groupId><artifactId>${client}</artifactId><version>${hbase}</version></dependency>
  </dependencies>
  <profiles>
    <profile>
      <id>aggregation-client</id>
      <activation><property><name>hbase</name><value>2.6.4</value></property></activation>
      <dependencies>
        <dependency>
          <groupId>org.apache.hbase</groupId><artifactId>hbase-endpoint</artifactId><version>2.6.1-hadoop3</version>
          <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
