apiVersion: 1

# Put dashboards/*.json in this directory.
providers:
  - name: loopcurb
    folder: loopcurb
    type: file
    options:
      path: /var/lib/grafana/dashboards/loopcurb
