option(FRCNN_FUZZ "Build the libFuzzer targets; needs clang and FRCNN_SANITIZE=fuzzer-no-link,address,undefined" OFF)
if(NOT FRCNN_FUZZ)
  return()
endif()

foreach(name annotations config image_header weights)
  add_executable(frcnn_fuzz_${name} ${name}.cpp)
  frcnn_configure(frcnn_fuzz_${name})
  target_link_libraries(frcnn_fuzz_${name} PRIVATE frcnn_data frcnn_test_support)
  target_link_options(frcnn_fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()
target_link_libraries(frcnn_fuzz_config PRIVATE frcnn_config)

# frcnn_io would bring in LibTorch and the kernels, which take far longer to build.
foreach(name pickle safetensors state_dict torch_file)
  target_sources(frcnn_fuzz_weights PRIVATE "${PROJECT_SOURCE_DIR}/detection/io/${name}.cpp")
endforeach()
target_link_libraries(frcnn_fuzz_weights PRIVATE frcnn_network "${FRCNN_ZIP}")
target_include_directories(frcnn_fuzz_weights SYSTEM PRIVATE "${FRCNN_ZIP_INCLUDE}")
