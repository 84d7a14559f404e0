# The workers' image for Flink, Spark and Dataflow. Build it in this folder: docker build --tag IMAGE .
# Beam wants the same minor version of Python on the workers as on the driver.
ARG PYTHON=3.11
ARG BEAM=2.78.0

FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS beam

# This image has a C compiler for the core, and the slim one has none.
FROM python:${PYTHON} AS build
COPY . /webtext
RUN pip wheel --no-deps --wheel-dir /wheel /webtext && cp /webtext/constraints.txt /wheel

FROM python:${PYTHON}-slim
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY --from=build /wheel /wheel
RUN pip install --no-cache-dir --constraint /wheel/constraints.txt /wheel/*.whl && rm -r /wheel
ENTRYPOINT ["/opt/apache/beam/boot"]
