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
RUN /opt/vericlust/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends redis-server libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 vericlust \
    # Compose runs as whoever owns the credentials, and volumes inherit this mode.
    && install -d -m 1777 /var/lib/vericlust /var/cache/vericlust
COPY --from=build /opt/vericlust /opt/vericlust
ENV PATH=/opt/vericlust/bin:$PATH NUMBA_CACHE_DIR=/var/cache/vericlust
USER 10001
CMD ["vericlust", "--help"]
