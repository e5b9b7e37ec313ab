# For compose.yaml. The demo's load changes within seconds; a real service needs no more than the usual 15 to 60 s.
global:
  scrape_interval: 2s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: glasspool-demo
    static_configs:
      - targets: ["demo:9464"]
