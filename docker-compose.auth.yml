# Turns authentication on, for a new stack or one that has data. docs/compose.md describes it.
#
#   docker compose -f docker-compose.yml -f docker-compose.auth.yml up --wait
#
# The cluster remembers it, so leaving this file out later does not turn it off.

x-knows-the-password: &knows-the-password
  environment:
    HIGHWATER_ADMIN_PASSWORD: &password ${HIGHWATER_ADMIN_PASSWORD:?set it in the environment or in .env, to the password that the user admin is to have}

services:
  controller-1: *knows-the-password
  controller-2: *knows-the-password
  demo: *knows-the-password
  # It gives Prometheus a login to scrape with, and has it ask for one.
  secrets: *knows-the-password

  grafana:
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: 'false'
      GF_AUTH_BASIC_ENABLED: 'true'
      GF_AUTH_DISABLE_LOGIN_FORM: 'false'
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: 'false'
      GF_SECURITY_ADMIN_PASSWORD: *password
    # Only here does Grafana get Prometheus's password, so it cannot pass the series on while it is open to all.
    volumes:
      - ./deploy/grafana/provisioning/datasources-auth:/etc/grafana/provisioning/datasources:ro,z
      - grafana-password:/secrets/grafana:ro
