# From the root of the repository: docker build -f deploy/Dockerfile -t sayso .
# Debian and not Alpine, since the library that evaluates conditions has no wheel for musl.
FROM python:3.13-slim-trixie AS build
WORKDIR /source
RUN pip install --no-cache-dir uv==0.13.15
COPY . .
RUN uv export --quiet --frozen --no-dev --all-extras --no-emit-project --output-file locked.txt \
 && uv venv /opt/sayso \
 && uv pip install --python /opt/sayso --compile-bytecode --require-hashes --requirement locked.txt \
 && uv pip install --python /opt/sayso --compile-bytecode --no-deps .

FROM python:3.13-slim-trixie
# `sayso backup` needs a pg_dump as new as the server. This one serves 17, the Compose file's, and older ones.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends postgresql-client-17 \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --no-create-home --home-dir /data sayso \
 && install -d -o sayso -m 700 /data
COPY --from=build /opt/sayso /opt/sayso
ENV PATH=/opt/sayso/bin:$PATH SAYSO_DATA=/data PYTHONUNBUFFERED=1
USER 10001
WORKDIR /data
EXPOSE 8000
ENTRYPOINT ["sayso"]
CMD ["web", "--host", "0.0.0.0"]
