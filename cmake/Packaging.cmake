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

# CMake would make room for the installed path by padding the build's with empty entries, which the loader takes
# for the current folder. So the build has both paths, and the install takes the first away.
set(build_path "${FRCNN_TORCH_LIB}")
foreach(library ${FRCNN_CUDART} ${FRCNN_NCCL_LIBRARY})
  get_filename_component(library "${library}" ABSOLUTE)
  get_filename_component(folder "${library}" DIRECTORY)
  if(EXISTS "${library}" AND NOT folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
    list(APPEND build_path "${folder}")
  endif()
endforeach()
list(APPEND build_path ${search_path})
list(REMOVE_DUPLICATES build_path)
set_target_properties(frcnn frcnn_ops frcnn_predictor PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${build_path}" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS frcnn frcnn_ffmpeg frcnn_heif frcnn_ops RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(TARGETS frcnn_predictor EXPORT frcnn LIBRARY DESTINATION lib INCLUDES DESTINATION include)
list(JOIN build_path ":" build_path)
list(JOIN search_path ":" search_path)
foreach(file bin/$<TARGET_FILE_NAME:frcnn> lib/$<TARGET_FILE_NAME:frcnn_ops> lib/$<TARGET_FILE_NAME:frcnn_predictor>)
  set(installed "\"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${file}\"")
  install(CODE "file(RPATH_CHANGE FILE ${installed} OLD_RPATH [[${build_path}]] NEW_RPATH [[${search_path}]])")
endforeach()
install(DIRECTORY detection/library/include/ DESTINATION include)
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
