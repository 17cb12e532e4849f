<configuration>
  <!-- All that Staffa needs. -->
  <property><name>hbase.zookeeper.quorum</name><value>${env.QUORUM}</value></property>
</configuration>
