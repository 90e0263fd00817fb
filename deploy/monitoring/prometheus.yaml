# Scrapes every replica of docker-compose.yaml's services, from their network.
global: {scrape_interval: 15s, evaluation_interval: 15s}
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: muster
    authorization: {credentials_file: /run/secrets/muster-metrics-token}
    dns_sd_configs:
      - names: [validate, assemble, place, bind, observe, preempt, failure, advise, gateway]
        type: A
        port: 9464
    relabel_configs:
      - {source_labels: [__meta_dns_name], target_label: service}
