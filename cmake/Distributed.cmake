# The libraries for jobs of several ranks. Each target exists only where its library does.
#
#   frcnn::nccl   defines FRCNN_WITH_NCCL
#   frcnn::mpi    defines FRCNN_WITH_MPI; for the program alone, which finds rank 0 with it under mpirun

set(FRCNN_MPI AUTO CACHE STRING "Use MPI to find rank 0 under mpirun: ON, OFF, or AUTO for wherever it is found")

if(FRCNN_WITH_CUDA)
  # One NCCL in the process: the one that LibTorch loads, where the wheel brings it.
  set(wheel_nccl "${FRCNN_TORCH_ROOT}/../nvidia/nccl")
  find_path(FRCNN_NCCL_INCLUDE nccl.h HINTS "${wheel_nccl}/include")
  find_library(FRCNN_NCCL_LIBRARY NAMES libnccl.so.2 nccl NAMES_PER_DIR HINTS "${wheel_nccl}/lib")
  if(FRCNN_NCCL_INCLUDE AND FRCNN_NCCL_LIBRARY)
    add_library(frcnn::nccl INTERFACE IMPORTED GLOBAL)
    target_include_directories(frcnn::nccl INTERFACE "${FRCNN_NCCL_INCLUDE}")
    target_compile_definitions(frcnn::nccl INTERFACE FRCNN_WITH_NCCL)
    target_link_libraries(frcnn::nccl INTERFACE "${FRCNN_NCCL_LIBRARY}" frcnn::torch_cuda)
  else()
    message(STATUS "Building for one GPU only: NCCL was not found")
  endif()
endif()

if(FRCNN_MPI STREQUAL "AUTO")
  find_package(MPI QUIET COMPONENTS C)
elseif(FRCNN_MPI)
  find_package(MPI REQUIRED COMPONENTS C)
endif()
if(FRCNN_MPI AND MPI_C_FOUND)
  add_library(frcnn::mpi INTERFACE IMPORTED GLOBAL)
  target_include_directories(frcnn::mpi INTERFACE ${MPI_C_INCLUDE_DIRS})
  target_compile_definitions(frcnn::mpi INTERFACE FRCNN_WITH_MPI OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(frcnn::mpi INTERFACE ${MPI_C_LIBRARIES})
else()
  message(STATUS "Building without MPI")
endif()
