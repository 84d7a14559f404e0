#!/usr/bin/env bash
# Builds DIR/prism, DIR/flink/server.jar and DIR/spark/server.jar. It needs Go, Java and Maven.
# Each jar only names Beam's runner and its libraries, which also hold all of Flink and Spark.
set -euo pipefail
mkdir -p "${1:?usage: build_servers.sh DIR}"
cd "$1"

job_server() {  # a name, the main class, and Maven coordinates. The first to name a library decides its version.
  local name=$1 main=$2 coordinates group artifact version
  shift 2
  mkdir -p "$name"
  {
    echo "<project><modelVersion>4.0.0</modelVersion>"
    echo "<groupId>local</groupId><artifactId>$name</artifactId><version>1</version><dependencies>"
    for coordinates; do
      IFS=: read -r group artifact version <<<"$coordinates"
      echo "<dependency><groupId>$group</groupId><artifactId>$artifact</artifactId><version>$version</version></dependency>"
    done
    echo "</dependencies></project>"
  } >"$name/pom.xml"
  (
    cd "$name"
    mvn --batch-mode --quiet dependency:copy-dependencies -DoutputDirectory=jars
    { echo "Main-Class: $main"; printf 'Class-Path:'; printf '  %s\n' jars/*.jar | sed '1s/ //'; } >manifest
    jar --create --file server.jar --manifest manifest
  )
}

job_server flink org.apache.beam.runners.flink.FlinkJobServerDriver \
  org.apache.beam:beam-runners-flink-1.20:2.77.0 org.slf4j:slf4j-simple:2.0.16
job_server spark org.apache.beam.runners.spark.SparkJobServerDriver \
  com.fasterxml.jackson.core:jackson-core:2.15.2 org.apache.spark:spark-{core,streaming,sql}_2.12:3.5.7 \
  org.apache.beam:beam-runners-spark-3:2.77.0
touch spark/RELEASE  # Spark then takes this folder as its home
GOBIN=$PWD go install github.com/apache/beam/sdks/v2/go/cmd/prism@v2.78.0
