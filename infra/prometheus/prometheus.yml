# A whole configuration for a Prometheus beside the owner. The rules need the job's name.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: vericlust
    static_configs:
      - targets: ["127.0.0.1:9464"]  # In Kubernetes, owner.vericlust.svc:9464.
