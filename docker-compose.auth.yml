# Turns authentication on, for a new stack or one that has data. docs/compose.md describes it.
#
#   docker compose -f docker-compose.yml -f docker-compose.auth.yml up --wait
#
# The cluster remembers it, so leaving this file out later does not turn it off.

x-knows-the-password: &knows-the-password
  environment:
    HIGHWATER_ADMIN_PASSWORD: ${HIGHWATER_ADMIN_PASSWORD:?set it in the environment or in .env, to the password that the user admin is to have}

services:
  controller-1: *knows-the-password
  controller-2: *knows-the-password
  demo: *knows-the-password
