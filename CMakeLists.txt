cmake_minimum_required(VERSION 3.22)
project(frcnn VERSION 0.1.0 DESCRIPTION "Faster R-CNN in C++" LANGUAGES C CXX)

option(FRCNN_TESTS "Build the tests" ON)
option(FRCNN_WERROR "Treat warnings as errors" OFF)
set(FRCNN_CUDA AUTO CACHE STRING "Build the CUDA kernels: ON, OFF, or AUTO for wherever there is a GPU or nvcc")
set(FRCNN_SANITIZE "" CACHE STRING "The value of -fsanitize=, such as thread or address,undefined")

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(Toolchain)
include(LibTorch)
include(Targets)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  target_compile_definitions(fmt::fmt INTERFACE FMT_DEPRECATED_HEAVY_CORE) # Keeps fmt::format in fmt/core.h.
endif()
find_package(nlohmann_json REQUIRED)
find_package(yaml-cpp REQUIRED)
if(NOT TARGET yaml-cpp::yaml-cpp)
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()
include(OpenCVParts)

foreach(folder common ops data data/loader data/video detection/network detection/config detection/io detection/eval
               detection/report detection/device detection/model detection/heads detection/dist detection/infer detection/train
               detection/doctor detection/deploy detection/predict detection/commands detection/library apps
               python/native)
  add_subdirectory(${folder})
endforeach()

if(FRCNN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(Packaging)
include(Wheel)
