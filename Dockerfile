# frcnn for GPU clusters. UNBUILT: this file has never been through `docker build`.
#
#   docker build -t frcnn .
#   docker run --gpus all -v "$PWD:/work" frcnn train r50_fpn --data DATASET
#
# The toolkit's major version has to be that of LibTorch's CUDA.
FROM nvidia/cuda:13.0.1-devel-ubuntu24.04

ARG CUDA_ARCHITECTURES="75-real;80-real;90-real;100-real;110-real;120"
ARG DEBIAN_FRONTEND=noninteractive

# One layer, so that the image holds LibTorch once: in the install, and not in .venv as well.
COPY . /src
RUN /src/tools/setup.sh -DFRCNN_CUDA=ON -DFRCNN_TESTS=OFF "-DCMAKE_CUDA_ARCHITECTURES=${CUDA_ARCHITECTURES}" \
 && /src/tools/build.sh \
 && cmake --install /src/build --prefix /opt/frcnn \
 && rm -rf /src/build /src/.venv /root/.cache /var/lib/apt/lists/*

# The base image's search path would put its own CUDA libraries before those that LibTorch was built with.
ENV PATH=/opt/frcnn/bin:$PATH \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64 \
    HF_HOME=/work/.cache/huggingface
WORKDIR /work
ENTRYPOINT ["frcnn"]
