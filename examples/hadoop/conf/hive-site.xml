<configuration>
  <!-- Hive in one process, with a metastore that lasts for one run. -->
  <property><name>javax.jdo.option.ConnectionURL</name><value>jdbc:derby:memory:metastore;create=true</value></property>
  <property><name>datanucleus.schema.autoCreateAll</name><value>true</value></property>
  <property><name>hive.metastore.schema.verification</name><value>false</value></property>
  <property><name>hive.metastore.warehouse.dir</name><value>${env.SCRATCH}/warehouse</value></property>
  <property><name>hive.exec.scratchdir</name><value>${env.SCRATCH}/hive</value></property>
  <property><name>hive.exec.submit.local.task.via.child</name><value>false</value></property>
</configuration>
