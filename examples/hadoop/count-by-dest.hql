-- Counts the rows of the table `from` by f:dest, into f:flights of the table `to`, and prints that.
CREATE EXTERNAL TABLE flights (id STRING, dest STRING)
STORED BY 'org.apache.hadoop.hive.hbase.HBaseStorageHandler'
WITH SERDEPROPERTIES ('hbase.columns.mapping' = ':key,f:dest')
TBLPROPERTIES ('hbase.table.name' = '${from}');

-- Hive creates this one.
CREATE TABLE counts (dest STRING, flights BIGINT)
STORED BY 'org.apache.hadoop.hive.hbase.HBaseStorageHandler'
WITH SERDEPROPERTIES ('hbase.columns.mapping' = ':key,f:flights')
TBLPROPERTIES ('hbase.table.name' = '${to}');

INSERT INTO counts SELECT dest, count(*) FROM flights GROUP BY dest;
SELECT * FROM counts;
