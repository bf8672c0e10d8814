# One image serves Redis and all three services. It holds no credential.
FROM python:3.11-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++ make
RUN python -m venv /opt/vericlust
WORKDIR /source
COPY common/vericlust_common/install_pyfhel.py ./
RUN /opt/vericlust/bin/python install_pyfhel.py
COPY constraints.txt pyproject.toml README.md LICENSE ./
COPY common common
COPY services services
RUN /opt/vericlust/bin/pip install --no-cache-dir --constraint constraints.txt '.[s3]'

# The S3 server of Compose's `store` profile, from the same package as that of the tests.
FROM python:3.11-slim-bookworm AS store
COPY constraints.txt infra/from_conda_forge.py ./
RUN pip install --no-cache-dir --constraint constraints.txt py-rattler \
    && python from_conda_forge.py minio-server /opt/minio \
    && install -d -m 1777 /var/lib/minio
ENV PATH=/opt/minio/bin:$PATH
USER 10001

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends redis-server libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 vericlust \
    # Compose runs as whoever owns the credentials, and volumes inherit this mode.
    && install -d -m 1777 /var/lib/vericlust /var/cache/vericlust /var/cache/shards
COPY --from=build /opt/vericlust /opt/vericlust
ENV PATH=/opt/vericlust/bin:$PATH NUMBA_CACHE_DIR=/var/cache/vericlust
USER 10001
CMD ["vericlust", "--help"]
