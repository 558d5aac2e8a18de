#!/usr/bin/env python3
"""Parses ONNX exports with TensorRT's parser, which needs no GPU: pip install tensorrt-rtx onnx.

That edition lacks the plugins for RoiAlign and NonZero, so their outputs become inputs of the graph first.
"""

import sys

import onnx
import tensorrt_rtx as tensorrt


def without_plugins(path: str) -> bytes:
    model = onnx.shape_inference.infer_shapes(onnx.load(path), data_prop=True)
    graph = model.graph
    described = {value.name: value for value in graph.value_info}
    for node in [node for node in graph.node if node.op_type in ("RoiAlign", "NonZero")]:
        graph.input.append(described[node.output[0]])
        graph.node.remove(node)
    return bytes(model.SerializeToString())


def main() -> None:
    logger = tensorrt.Logger(tensorrt.Logger.ERROR)
    builder = tensorrt.Builder(logger)
    for path in sys.argv[1:]:
        network = builder.create_network(1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = tensorrt.OnnxParser(network, logger)
        if not parser.parse(without_plugins(path)):
            raise SystemExit(f"{path}: {parser.get_error(0)}")
        print(f"{path}: parsed into {network.num_layers} layers")


if __name__ == "__main__":
    main()
