# One image runs every service. Native modules come prebuilt for amd64 and arm64, so nothing is compiled.
ARG NODE_IMAGE=node:24.13.0-bookworm-slim

# The manifests alone, so that a change to the source does not repeat the install.
FROM ${NODE_IMAGE} AS manifests
WORKDIR /src
COPY . .
RUN find . -type f ! -name package.json ! -name package-lock.json -delete && find . -type d -empty -delete

FROM ${NODE_IMAGE} AS build
WORKDIR /src
COPY --from=manifests /src .
# /app gets the few packages that the bundle loads at run time, and /src what it takes to make the bundle.
RUN cp -r /src /app \
  && (cd /app && npm ci --omit=dev --omit=peer --workspaces=false --ignore-scripts --no-audit --no-fund) \
  && npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN node --import tsx scripts/bundle.ts --out-dir /app/dist \
  && cp LICENSE /app \
  && rm -r /app/packages /app/services /app/package-lock.json \
  && chmod -R a+rX /app

FROM ${NODE_IMAGE}
COPY --from=build /app /app
# A new volume takes its owner from the folder that it is mounted on.
RUN ln -s /app/dist/cli.js /usr/local/bin/highwater \
  && install -d -o 1000 -g 1000 /data /secrets/cluster /secrets/metrics \
    /secrets/redis-controller /secrets/redis-gateway /secrets/redis-users /secrets/prometheus /secrets/grafana
USER 1000:1000
WORKDIR /data
ENV NODE_ENV=production HIGHWATER_DATA_DIR=/data
ENTRYPOINT ["highwater"]
CMD ["--help"]
