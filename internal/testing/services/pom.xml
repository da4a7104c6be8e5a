<?xml version="1.0" encoding="UTF-8"?>
<!-- Fetches Apache Kafka for the tests. services.sh runs it; nothing is built. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>io.klease</groupId>
  <artifactId>test-kafka</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <properties>
    <kafka.version>4.4.0</kafka.version>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>${kafka.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka-tools</artifactId>
      <version>${kafka.version}</version>
    </dependency>
    <!-- Without a binding Kafka logs nothing, and services.sh reads the log to see it start. -->
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
