global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - /etc/loopcurb/alerts.yml

scrape_configs:
  - job_name: loopcurb
    static_configs:
      - targets: ["loopcurb:8641"]
