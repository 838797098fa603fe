FROM python:3.13-slim
RUN pip install --no-cache-dir "cryptography>=43"
COPY server.py /app/server.py
USER 65532:65532
WORKDIR /tmp
EXPOSE 8888
ENTRYPOINT ["python3", "/app/server.py"]
