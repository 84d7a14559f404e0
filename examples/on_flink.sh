#!/bin/sh
# Builds a corpus on a Flink 1.20 session cluster. Run `webtext workers` beside each task manager first.
#   examples/on_flink.sh HOST:8081 /shared/dumps --out /shared/corpus
# BEAM_FLAGS may hold more flags for Beam or Flink.
master=$1
shift
exec webtext dataset "$@" -- \
  --runner=FlinkRunner --flink_master="$master" --flink_version=1.20 \
  --environment_type=EXTERNAL --environment_config=localhost:50000 $BEAM_FLAGS
