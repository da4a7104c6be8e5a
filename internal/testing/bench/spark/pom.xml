<?xml version="1.0" encoding="UTF-8"?>
<!-- Fetches Spark's Kafka connector for the benchmark. spark.go runs it; nothing is built. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>io.klease</groupId>
  <artifactId>bench-spark</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-sql-kafka-0-10_2.13</artifactId>
      <version>4.3.0</version>
    </dependency>
  </dependencies>
</project>
