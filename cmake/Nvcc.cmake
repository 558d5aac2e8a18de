# Finds an nvcc of a given major version, or installs NVIDIA's from PyPI. Tests move the system's folders with
# FRCNN_PROBE_ROOT.

# Sets `nvcc` to the first one that is CUDA `major`, or to nothing. The build's own comes first, so that it stays.
function(frcnn_find_nvcc major)
  cmake_path(CONVERT "$ENV{PATH}" TO_CMAKE_PATH_LIST on_path)
  list(TRANSFORM on_path APPEND /nvcc)
  file(GLOB installed "${FRCNN_PROBE_ROOT}/usr/local/cuda*/bin/nvcc" "${FRCNN_PROBE_ROOT}/opt/cuda*/bin/nvcc")
  file(GLOB from_pypi "${PROJECT_SOURCE_DIR}/.venv/lib/python3*/site-packages/nvidia/cu${major}/bin/nvcc")
  cmake_path(SET beside_torch NORMALIZE "${FRCNN_TORCH_ROOT}/../nvidia/cu${major}/bin/nvcc")
  list(PREPEND from_pypi "${beside_torch}")
  set(named ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX})
  foreach(home $ENV{CUDA_HOME} $ENV{CUDA_PATH})
    list(APPEND named "${home}/bin/nvcc")
  endforeach()

  set(nvcc "" PARENT_SCOPE)
  foreach(candidate IN LISTS named on_path installed from_pypi)
    execute_process(COMMAND "${candidate}" --version OUTPUT_VARIABLE banner ERROR_QUIET)
    if(banner MATCHES "release ${major}\\.")
      if(candidate IN_LIST from_pypi)
        # The wheels have lib/, but nvcc links from lib64/.
        cmake_path(SET lib64 NORMALIZE "${candidate}/../../lib64")
        file(CREATE_LINK lib "${lib64}" SYMBOLIC)
      endif()
      set(nvcc "${candidate}" PARENT_SCOPE)
      return()
    elseif(banner MATCHES "release ([0-9.]+)")
      message(STATUS "Passing over ${candidate}: it is CUDA ${CMAKE_MATCH_1}, and LibTorch needs ${major}")
    endif()
  endforeach()
endfunction()

function(frcnn_install_nvcc)
  message(NOTICE "Installing NVIDIA's nvcc into .venv/")
  execute_process(COMMAND .venv/bin/pip install --quiet -r tools/requirements-nvcc.txt
                  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
endfunction()

# Makes `nvcc` the build's compiler. CMake examines a compiler once, so what it knows of another one has to go.
function(frcnn_use_nvcc nvcc)
  if(NOT nvcc STREQUAL CMAKE_CUDA_COMPILER)
    file(REMOVE "${CMAKE_BINARY_DIR}/CMakeFiles/${CMAKE_VERSION}/CMakeCUDACompiler.cmake")
    set(CMAKE_CUDA_COMPILER "${nvcc}" CACHE FILEPATH "The CUDA compiler" FORCE)
  endif()
endfunction()
