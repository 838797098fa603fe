FROM python:3.13-slim
COPY requirements.txt /tmp/
RUN pip install --no-cache-dir --requirement /tmp/requirements.txt && rm /tmp/requirements.txt
COPY interpreter /usr/local/lib/python3.13/site-packages/interpreter
# The base image leaves out the standard library's compiled files, and a sandbox may not write them.
RUN python3 -m compileall -q -x site-packages /usr/local/lib/python3.13 \
    && python3 -m compileall -q /usr/local/lib/python3.13/site-packages/interpreter \
    && useradd --uid 1000 --create-home --shell /bin/bash user
USER 1000:1000
WORKDIR /home/user
# Where 'pip install' puts programs when a sandbox runs it.
ENV PATH=/home/user/.local/bin:$PATH
CMD ["python3", "-I", "-m", "interpreter"]
