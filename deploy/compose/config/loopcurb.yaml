# Published ports do not reach a container's loopback, so listen on all addresses.
listen: 0.0.0.0:8640
admin:
  listen: 0.0.0.0:8641

defaults:
  run:
    max_steps: 25
