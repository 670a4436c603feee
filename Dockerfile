FROM python:3.13-slim

COPY pyproject.toml requirements.lock README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir --constraint /source/requirements.lock "/source[postgres]" \
    && useradd --uid 10001 --create-home backstory \
    && install -d -o backstory /data

USER 10001
ENV BACKSTORY_HOME=/data/backstory HF_HOME=/data/models MALLOC_ARENA_MAX=2
VOLUME /data
EXPOSE 8888
HEALTHCHECK --interval=15s --start-period=150s \
    CMD ["python", "-c", "from urllib.request import *; build_opener(ProxyHandler({})).open('http://127.0.0.1:8888/health', timeout=5)"]
CMD ["backstory", "serve", "--host", "0.0.0.0"]
