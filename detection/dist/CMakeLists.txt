include(Distributed)

frcnn_library(frcnn_dist SOURCES *.cpp PUBLIC frcnn_device frcnn_network PRIVATE $<TARGET_NAME_IF_EXISTS:frcnn::nccl>)
