# `cmake --install` and `cpack`: a folder that works wherever it is moved, with the checkout and its .venv gone.
# LibTorch travels with it. OpenCV and the other libraries of the distribution do not.

include(CMakePackageConfigHelpers)

# The wheels' libraries find each other by relative paths, so their folders keep their layout under `bundle`.
set(bundle lib/frcnn)
set(unused "libtorch_python|libshm|libcusolverMg|libnvperf|libnvvm|libnvrtc.*\\.alt\\.|_test")
file(GLOB torch_libraries "${FRCNN_TORCH_LIB}/*.so*")
get_filename_component(packages "${FRCNN_TORCH_ROOT}" DIRECTORY)
file(GLOB nvidia_libraries RELATIVE "${packages}" "${packages}/nvidia/*/lib/*.so*")
if(NOT FRCNN_WITH_CUDA)
  string(APPEND unused "|_cuda|_nvshmem|_nvrtc")
  list(FILTER nvidia_libraries INCLUDE REGEX "libcudart|libcupti") # A CUDA wheel's libtorch_cpu needs these.
endif()
list(FILTER torch_libraries EXCLUDE REGEX "(${unused})[^/]*$")
list(FILTER nvidia_libraries EXCLUDE REGEX "${unused}")

# Copies a library under its own name, even where that is a link, as in conda's packages.
function(frcnn_bundle library folder)
  get_filename_component(name "${library}" NAME)
  file(REAL_PATH "${library}" contents)
  install(FILES "${contents}" DESTINATION "${bundle}/${folder}" RENAME "${name}")
endfunction()

set(search_path "$ORIGIN/../${bundle}/torch/lib")
foreach(library IN LISTS torch_libraries)
  frcnn_bundle("${library}" torch/lib)
endforeach()
foreach(library IN LISTS nvidia_libraries)
  get_filename_component(folder "${library}" DIRECTORY)
  frcnn_bundle("${packages}/${library}" "${folder}")
  list(APPEND search_path "$ORIGIN/../${bundle}/${folder}")
endforeach()
list(REMOVE_DUPLICATES search_path)

file(GLOB_RECURSE licences RELATIVE "${packages}" "${packages}/torch-*.dist-info/LICENSE*"
     "${packages}/torch-*.dist-info/NOTICE*" "${packages}/nvidia_*.dist-info/L[Ii][Cc]*")
foreach(licence IN LISTS licences)
  string(REGEX REPLACE "\\.dist-info/.*" "" package "${licence}")
  install(FILES "${packages}/${licence}" DESTINATION "share/frcnn/licences/${package}")
endforeach()

set_target_properties(frcnn frcnn_ops frcnn_predictor PROPERTIES INSTALL_RPATH "${search_path}")
install(TARGETS frcnn frcnn_ffmpeg frcnn_ops RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(TARGETS frcnn_predictor EXPORT frcnn LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY detection/deploy/include/ DESTINATION include)
install(DIRECTORY configs docs examples DESTINATION share/frcnn PATTERN __pycache__ EXCLUDE)
install(FILES LICENSE DESTINATION share/frcnn)

install(EXPORT frcnn NAMESPACE frcnn:: FILE frcnnConfig.cmake DESTINATION lib/cmake/frcnn)
write_basic_package_version_file(frcnnConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/frcnnConfigVersion.cmake" DESTINATION lib/cmake/frcnn)

# With CUDA there are over 3 GB to pack, which takes gzip minutes.
set(CPACK_GENERATOR TZST)
set(CPACK_THREADS 0)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_FILE_NAME "frcnn-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}")
include(CPack)
