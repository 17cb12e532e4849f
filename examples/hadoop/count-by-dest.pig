-- Counts the rows of the table `from` by f:dest, into f:flights of the table `to`.
flights = LOAD 'hbase://$from' USING org.apache.pig.backend.hadoop.hbase.HBaseStorage('f:dest') AS (dest:chararray);
counts = FOREACH (GROUP flights BY dest) GENERATE group, COUNT(flights);
STORE counts INTO 'hbase://$to' USING org.apache.pig.backend.hadoop.hbase.HBaseStorage('f:flights');
