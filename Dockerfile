# `cnnfam serve`, without TensorFlow. This file has not been built by the project's tests.
#   docker build -t cnnfam .
#   docker run -p 127.0.0.1:8501:8501 -v "$PWD/model.tflite:/models/1/model.tflite:ro" cnnfam
FROM python:3.11-slim
COPY LICENSE NOTICE /source/
COPY keras_cnnfam /source/keras_cnnfam
COPY runtime /source/runtime
RUN pip install --no-cache-dir "/source/runtime[serve]"
USER nobody
EXPOSE 8501
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8501/health')"]
ENTRYPOINT ["cnnfam", "serve", "--host", "0.0.0.0"]
CMD ["/models"]
