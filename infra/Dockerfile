# The last stage serves Redis and every service, and `--target worker` only a worker.
# No image holds a credential.
ARG BASE=python:3.11-slim-bookworm

FROM $BASE AS worker-packages
RUN apt-get update && apt-get install -y --no-install-recommends g++ make
RUN python -m venv /opt/vericlust
ENV PATH=/opt/vericlust/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY common/vericlust_common/install_pyfhel.py ./
RUN python install_pyfhel.py
COPY constraints.txt infra/worker-requirements.txt ./
RUN pip install --constraint constraints.txt --requirement worker-requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY common common
COPY services services
RUN pip install --no-deps .

FROM worker-packages AS all-packages
RUN pip install --constraint constraints.txt '.[s3,studies]'

# The S3 server of Compose's `store` profile, from the same package as that of the tests.
FROM $BASE AS store
COPY constraints.txt infra/from_conda_forge.py ./
RUN pip install --no-cache-dir --constraint constraints.txt py-rattler \
    && python from_conda_forge.py minio-server /opt/minio \
    && install -d -m 1777 /var/lib/minio
ENV PATH=/opt/minio/bin:$PATH
USER 10001

FROM $BASE AS runtime
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 vericlust \
    # Compose runs as whoever owns the credentials, and volumes inherit this mode.
    && install -d -m 1777 /var/lib/vericlust /var/cache/vericlust /var/cache/shards
ENV PATH=/opt/vericlust/bin:$PATH NUMBA_CACHE_DIR=/var/cache/vericlust

FROM runtime AS worker
COPY --from=worker-packages /opt/vericlust /opt/vericlust
USER 10001
CMD ["vericlust", "worker", "--help"]

FROM runtime
RUN apt-get update \
    && apt-get install -y --no-install-recommends redis-server \
    && rm -rf /var/lib/apt/lists/*
COPY --from=all-packages /opt/vericlust /opt/vericlust
USER 10001
CMD ["vericlust", "--help"]
