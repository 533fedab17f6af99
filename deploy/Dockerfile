# One image for every service. Build it from the top of the checkout.
FROM python:3.12-slim

ARG TORCH=cpu
ENV PIP_NO_CACHE_DIR=1 HF_HOME=/cache/huggingface XDG_CACHE_HOME=/cache

COPY deploy/install-torch.sh /src/
RUN sh /src/install-torch.sh python "$TORCH"

COPY pyproject.toml README.md LICENSE /src/
COPY shared /src/shared
COPY services /src/services
# A new volume takes the owner of the folder that it covers.
RUN pip install "/src[server]" \
    && useradd --uid 10001 sembus \
    && install -d -o sembus /data /cache /secrets

USER 10001:10001
CMD ["sembus", "--help"]
