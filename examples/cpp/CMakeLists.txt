cmake_minimum_required(VERSION 3.16)
project(detect LANGUAGES CXX)

find_package(frcnn 0.1 REQUIRED)

add_executable(detect detect.cpp)
target_link_libraries(detect PRIVATE frcnn::frcnn)
