#!/bin/sh
# Builds a corpus on a Spark 3.5 standalone cluster. Run `webtext workers` beside each Spark worker first.
#   examples/on_spark.sh spark://HOST:7077 /shared/dumps --out /shared/corpus
# BEAM_FLAGS may hold more flags for Beam or Spark.
master=$1
shift
exec webtext dataset "$@" -- \
  --runner=SparkRunner --spark_master_url="$master" \
  --environment_type=EXTERNAL --environment_config=localhost:50000 $BEAM_FLAGS
