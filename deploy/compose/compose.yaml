# loopcurb with Prometheus and Grafana, all on this machine's loopback: docker compose up --build
name: loopcurb

services:
  loopcurb:
    image: loopcurb
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    ports:
      - "127.0.0.1:8640:8640"
      - "127.0.0.1:8641:8641"
    volumes:
      # Mounts the directory, since a file mount keeps the old inode when an editor replaces the file.
      - ./config:/etc/loopcurb:ro
      - loopcurb:/var/lib/loopcurb
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Longer than the config's drain_timeout.
    stop_grace_period: 11m

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports:
      - "127.0.0.1:9090:9090"
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../dashboards/alerts.yml:/etc/loopcurb/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    depends_on: [prometheus]
    ports:
      - "127.0.0.1:3000:3000"
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/loopcurb/spend.json
    volumes:
      - ../../dashboards/provisioning:/etc/grafana/provisioning:ro
      - ../../dashboards/cache.json:/var/lib/grafana/dashboards/loopcurb/cache.json:ro
      - ../../dashboards/health.json:/var/lib/grafana/dashboards/loopcurb/health.json:ro
      - ../../dashboards/runs.json:/var/lib/grafana/dashboards/loopcurb/runs.json:ro
      - ../../dashboards/spend.json:/var/lib/grafana/dashboards/loopcurb/spend.json:ro

volumes:
  loopcurb:
  prometheus:
