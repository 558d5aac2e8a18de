# Imported targets for LibTorch.
#
#   frcnn::torch        headers, the CPU libraries and OpenMP
#   frcnn::torch_cuda   the CUDA libraries; exists where FRCNN_WITH_CUDA is true
#
# find_package(Torch) is avoided: with a CUDA wheel it fails without a toolkit, ignores
# CMAKE_CUDA_ARCHITECTURES, and without a GPU picks architectures that nvcc 13 rejects.

file(GLOB wheel_root "${PROJECT_SOURCE_DIR}/.venv/lib/python3*/site-packages/torch")
if(SKBUILD AND NOT FRCNN_TORCH_ROOT) # pip builds against the torch of its own environment.
  execute_process(COMMAND "${Python_EXECUTABLE}" -c
                          "import importlib.util as u; print(*u.find_spec('torch').submodule_search_locations)"
                  OUTPUT_VARIABLE wheel_root OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()
set(FRCNN_TORCH_ROOT "${wheel_root}" CACHE PATH "The folder that holds LibTorch's include/ and lib/")
set(FRCNN_TORCH_LIB "${FRCNN_TORCH_ROOT}/lib")
if(NOT EXISTS "${FRCNN_TORCH_LIB}/libtorch_cpu.so")
  unset(FRCNN_TORCH_ROOT CACHE)
  message(FATAL_ERROR "LibTorch was not found. Run tools/setup.sh, or set FRCNN_TORCH_ROOT.")
endif()

# LibTorch's include folder has its own fmt and protobuf, which would shadow the system's. The compiler
# sees a folder of links that leaves them out.
set(torch_include "${PROJECT_BINARY_DIR}/torch_include")
file(MAKE_DIRECTORY "${torch_include}")
foreach(part ATen c10 caffe2 torch)
  file(CREATE_LINK "${FRCNN_TORCH_ROOT}/include/${part}" "${torch_include}/${part}" SYMBOLIC)
endforeach()

add_library(frcnn::torch INTERFACE IMPORTED GLOBAL)
target_include_directories(frcnn::torch INTERFACE "${torch_include}" "${torch_include}/torch/csrc/api/include")
target_link_libraries(frcnn::torch INTERFACE "${FRCNN_TORCH_LIB}/libtorch_cpu.so" "${FRCNN_TORCH_LIB}/libc10.so")
# at::parallel_for is inline, and serial without -fopenmp. It has to call the runtime that LibTorch uses.
target_compile_options(frcnn::torch INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-fopenmp>)
if(EXISTS "${FRCNN_TORCH_LIB}/libgomp.so.1")
  target_link_libraries(frcnn::torch INTERFACE "${FRCNN_TORCH_LIB}/libgomp.so.1")
else()
  target_link_options(frcnn::torch INTERFACE -fopenmp)
endif()

include(CudaChoice)
frcnn_choose_cuda()
if(NOT FRCNN_WITH_CUDA)
  return()
endif()

set(CMAKE_CUDA_STANDARD 17) # CMake before 3.25.2 has no C++20 for CUDA.
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)

# One CUDA runtime in the process: the wheel's own, where it has one.
find_library(FRCNN_CUDART NAMES libcudart.so.13 cudart NAMES_PER_DIR REQUIRED
             HINTS "${FRCNN_TORCH_ROOT}/../nvidia/cu13/lib" ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES})
# A toolkit can be nvcc alone. The headers of cuBLAS, cuSPARSE and cuSOLVER are then the wheel's.
find_path(math_include cusolverDn.h NO_CACHE REQUIRED
          HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} "${FRCNN_TORCH_ROOT}/../nvidia/cu13/include")
add_library(frcnn::torch_cuda INTERFACE IMPORTED GLOBAL)
target_include_directories(frcnn::torch_cuda INTERFACE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} "${math_include}")
target_compile_definitions(frcnn::torch_cuda INTERFACE FRCNN_WITH_CUDA)
# These stay even where no symbol of theirs is named. libtorch_cuda registers its operators on loading. NVRTC, which
# compiles some of cuDNN's engines, opens its builtins by a bare name, and without a toolkit finds them only if
# they are already loaded.
file(GLOB nvrtc_builtins "${FRCNN_TORCH_ROOT}/../nvidia/cu13/lib/libnvrtc-builtins.so.*")
string(JOIN "," always_loaded "${FRCNN_TORCH_LIB}/libtorch_cuda.so" ${nvrtc_builtins})
target_link_libraries(frcnn::torch_cuda INTERFACE "-Wl,--push-state,--no-as-needed,${always_loaded},--pop-state"
  "${FRCNN_TORCH_LIB}/libc10_cuda.so" "${FRCNN_CUDART}" frcnn::torch)
