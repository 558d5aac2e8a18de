frcnn_library(frcnn_common SOURCES *.cpp PUBLIC fmt::fmt Threads::Threads)
