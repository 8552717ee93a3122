# Two images: `--target cpu` and `--target gpu`. The GPU one gets its CUDA libraries from pip.
FROM python:3.11-slim AS cpu-packages
COPY . /source
RUN python -m venv /opt/handid && /opt/handid/bin/pip install --no-cache-dir -c /source/constraints.txt /source
RUN HANDID_MODEL_DIR=/opt/handid/models /opt/handid/bin/handid models fetch

FROM cpu-packages AS gpu-packages
RUN /opt/handid/bin/pip uninstall -y onnxruntime faiss-cpu \
    && /opt/handid/bin/pip install --no-cache-dir 'onnxruntime-gpu[cuda,cudnn]==1.26.0' faiss-gpu

# Only the finished environment is copied in, so the GPU image has no layer with the CPU builds.
FROM python:3.11-slim AS runtime
RUN useradd --create-home --uid 10001 handid
USER handid
ENV PATH=/opt/handid/bin:$PATH HANDID_MODEL_DIR=/opt/handid/models
EXPOSE 8000
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["handid"]
CMD ["serve", "--host", "0.0.0.0"]

FROM runtime AS gpu
COPY --from=gpu-packages /opt/handid /opt/handid
ENV HANDID_DEVICE=cuda

FROM runtime AS cpu
COPY --from=cpu-packages /opt/handid /opt/handid
