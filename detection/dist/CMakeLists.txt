include(Distributed)

frcnn_library(frcnn_dist SOURCES *.cpp PUBLIC frcnn_common frcnn::torch
              PRIVATE $<TARGET_NAME_IF_EXISTS:frcnn::nccl> $<TARGET_NAME_IF_EXISTS:frcnn::mpi>)
