find_path(CGC_CUPTI_INCLUDE cupti.h HINTS ${CGC_CUDA_ROOT} PATH_SUFFIXES include extras/CUPTI/include REQUIRED)

add_library(cgc_profiler STATIC)
cgc_add_folders(cgc_profiler .)
target_include_directories(cgc_profiler SYSTEM PRIVATE ${CGC_CUPTI_INCLUDE})
target_link_libraries(cgc_profiler PUBLIC cgc_runtime PRIVATE $<BUILD_INTERFACE:cgc_cuda_headers>
                      $<BUILD_INTERFACE:Boost::headers> $<BUILD_INTERFACE:fmt::fmt-header-only>
                      $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ${CMAKE_DL_LIBS})
set_source_files_properties(library.cpp PROPERTIES COMPILE_DEFINITIONS CGC_CUDA_ROOT="${CGC_CUDA_ROOT}")
add_library(cgc::profiler ALIAS cgc_profiler)
