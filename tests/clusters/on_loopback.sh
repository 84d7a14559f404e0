#!/bin/sh
# Runs a command in a network of its own that has only loopback, since job servers listen on every interface.
# The pools' ports are reserved. The kernel would lend them to outgoing connections, and a pool could then not start.
exec unshare --net --map-root-user sh -ec '
  ip link set lo up
  echo 50000-50002 > /proc/sys/net/ipv4/ip_local_reserved_ports
  exec "$@"' - "$@"
