# For the Prometheus Operator: scrapes each pod of this namespace that has the sidecar.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: loopcurb
spec:
  selector:
    matchLabels:
      loopcurb: sidecar
  podMetricsEndpoints:
    - port: loopcurb-admin
      path: /metrics
      interval: 15s
      relabelings:
        - targetLabel: job
          replacement: loopcurb
