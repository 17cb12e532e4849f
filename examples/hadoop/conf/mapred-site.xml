<configuration>
  <!-- Local mode: scratch files in one place, and no long wait to see that a job has ended. -->
  <property><name>hadoop.tmp.dir</name><value>${env.SCRATCH}</value></property>
  <property><name>mapreduce.jobtracker.staging.root.dir</name><value>${env.SCRATCH}/staging</value></property>
  <property><name>mapreduce.client.completion.pollinterval</name><value>200</value></property>
</configuration>
